"""The lymph node U-Net (Gong et al.): inception blocks, noisy activations and two supervised scales."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from sonobundle.custom_nets.layers import ConvBlock, resize_like
from sonobundle.custom_nets.noisy_activations import create_activation
from sonobundle.custom_nets.unet_parts import MirroringUNet, PresenceHead, create_encoder


class Inception(nn.Module):
    """Four branches side by side: 1x1, 3x3, two 3x3 in place of a 5x5, and max pooling."""

    def __init__(self, inputs: int, outputs: int, activation: Callable[[], nn.Module]) -> None:
        super().__init__()
        quarter = outputs // 4

        def convolve(channels: int, kernel: int, width: int = quarter) -> nn.Module:
            return ConvBlock(channels, width, kernel, activation=activation())

        self.branches = nn.ModuleList(
            [
                convolve(inputs, 1, outputs - 3 * quarter),
                convolve(inputs, 3),
                nn.Sequential(convolve(inputs, 3), convolve(quarter, 3)),
                nn.Sequential(convolve(inputs, 1), nn.MaxPool2d(3, 1, 1)),
            ]
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self.branches], 1)


class _UpStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, block: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(inputs, outputs, stride, stride)
        self.block = block(2 * outputs, outputs)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.block(torch.cat([self.enlarge(features), skip], 1))


class InceptionUNet(MirroringUNet):
    """Lesion logits (batch, 1, rows, columns) from images whose sides are multiples of 32.

    Training mode adds the logits of the half-size scale, enlarged, as a second channel.

    Args:
        in_channels: channels of the image.
        widths: channels of the four levels and of the bottleneck.
        activation: relu, selu, nrelu, nhrelu or nhselu.
        noise: where a noisy activation's noise enters; see `NoisyActivation`.
        half_normal: use the noise's absolute value.
        presence: add a `PresenceHead`.
        backbone: a timm network to put under the encoder blocks.
        pretrained: load the backbone's published weights.
        mirror: outside training, average the logits with those of the mirrored image, at twice the cost.
    """

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        activation: str = "nhselu",
        noise: str | None = None,
        half_normal: bool = False,
        presence: bool = False,
        backbone: str | None = None,
        pretrained: bool = False,
        mirror: bool = False,
    ) -> None:
        super().__init__(mirror)
        block = partial(Inception, activation=partial(create_activation, activation, noise, half_normal))
        self.encoder = create_encoder(in_channels, widths, block, backbone, pretrained)
        self.bottleneck = block(widths[3], widths[4])
        self.decoder = nn.ModuleList(
            _UpStage(widths[level + 1], widths[level], 1 if backbone and level == 3 else 2, block)
            for level in (3, 2, 1, 0)
        )
        self.head, self.coarse_head = nn.Conv2d(widths[0], 1, 1), nn.Conv2d(widths[1], 1, 1)
        self.presence = PresenceHead(widths[4]) if presence else None

    def logits(self, image: Tensor) -> Tensor:
        levels = self.encoder(image)
        coarse = deepest = features = self.bottleneck(levels.pop())
        for stage in self.decoder:
            coarse, features = features, stage(features, levels.pop())
        logits = resize_like(self.head(features).float(), image)
        if self.training:
            logits = torch.cat([logits, resize_like(self.coarse_head(coarse).float(), image)], 1)
        if self.presence is not None and self.training:
            logits = self.presence(deepest, logits)
        return logits
