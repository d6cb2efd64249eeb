"""MFEF-UNet: a U-Net with multi-scale encoder blocks, a scale-aware bottleneck and cross-spatial skips."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sonobundle.custom_nets.layers import ConvBlock, resize_like
from sonobundle.custom_nets.mfef_blocks import CRF, MFEF, SFA, SplitB, SplitBPlus
from sonobundle.custom_nets.unet_parts import Block, MirroringUNet, PresenceHead, create_encoder


def _double_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(ConvBlock(inputs, outputs), ConvBlock(outputs, outputs))


ENCODER_BLOCKS: dict[str, Block] = {
    "mfef": MFEF,
    "mfef_splitb": lambda inputs, outputs: MFEF(inputs, outputs, split_plus=False),
    "splitb_plus": lambda inputs, outputs: nn.Sequential(ConvBlock(inputs, outputs), SplitBPlus(outputs)),
    "splitb": lambda inputs, outputs: nn.Sequential(ConvBlock(inputs, outputs), SplitB(outputs)),
    "plain": _double_convolution,
}


class MFEFUNet(MirroringUNet):
    """Lesion logits (batch, 1, rows, columns) from images whose sides are multiples of 32.

    Args:
        in_channels: channels of the image.
        widths: channels of the four levels and of the bottleneck.
        block: the encoder block, a key of `ENCODER_BLOCKS`.
        sfa: an SFA bottleneck in place of a plain convolution.
        crf: CRF in place of plain skip connections.
        presence: add a `PresenceHead`.
        backbone: a timm network to put under the encoder blocks.
        pretrained: load the backbone's published weights.
        mirror: outside training, average the logits with those of the mirrored image, at twice the cost.
    """

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        block: str = "mfef",
        sfa: bool = True,
        crf: bool = True,
        presence: bool = False,
        backbone: str | None = None,
        pretrained: bool = False,
        mirror: bool = False,
    ) -> None:
        super().__init__(mirror)
        if block not in ENCODER_BLOCKS:
            raise ValueError(f"`block` is one of {', '.join(ENCODER_BLOCKS)}, not {block!r}.")
        self.encoder = create_encoder(in_channels, widths, ENCODER_BLOCKS[block], backbone, pretrained)
        deepest = widths[4]
        self.bottleneck = nn.Sequential(
            ConvBlock(widths[3], deepest), SFA(deepest) if sfa else ConvBlock(deepest, deepest)
        )
        self.skips = CRF(list(widths[:4])) if crf else None
        # A pretrained backbone has done most of the work, so one convolution a level decodes it.
        decode: Block = ConvBlock if backbone else _double_convolution
        self.decoder = nn.ModuleList(decode(widths[level + 1] + widths[level], widths[level]) for level in (3, 2, 1, 0))
        self.head = nn.Conv2d(widths[0], 1, 1)
        self.presence = PresenceHead(deepest) if presence else None

    def logits(self, image: Tensor) -> Tensor:
        levels = self.encoder(image)
        deepest = features = self.bottleneck(levels.pop())
        if self.skips is not None:
            levels = self.skips(levels)
        for block in self.decoder:
            skip = levels.pop()
            features = block(torch.cat([resize_like(features, skip), skip], 1))
        logits = resize_like(self.head(features).float(), image)
        if self.presence is not None and self.training:
            logits = self.presence(deepest, logits)
        return logits
