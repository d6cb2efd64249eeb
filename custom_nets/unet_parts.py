"""What the U-Nets share: the way down, mirrored views, and the head that says whether there is a lesion at all."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sonobundle.custom_nets.backbones import FeaturePyramid
from sonobundle.custom_nets.layers import ConvBlock, mean_max_pool

Block = Callable[[int, int], nn.Module]


class PlainEncoder(nn.Module):
    """Four blocks with max pooling between them. The last of the five maps is the fourth, pooled."""

    def __init__(self, in_channels: int, widths: Sequence[int], block: Block) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(map(block, [in_channels, *widths[:3]], widths))

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = []
        for block in self.blocks:
            levels.append(block(features))
            features = functional.max_pool2d(levels[-1], 2)
        levels.append(features)
        return levels


class BackboneEncoder(nn.Module):
    """The same four blocks, each on one level of a timm network. The fourth map is small enough to pass on as it is."""

    def __init__(self, in_channels: int, widths: Sequence[int], block: Block, name: str, pretrained: bool) -> None:
        super().__init__()
        self.backbone = FeaturePyramid(name, pretrained, in_channels)
        self.blocks = nn.ModuleList(
            nn.Sequential(ConvBlock(channels, width, 1), block(width, width))
            for channels, width in zip(self.backbone.channels, widths, strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        pyramid = self.backbone(image)
        levels = [block(pyramid[index]) for index, block in enumerate(self.blocks)]
        levels.append(levels[-1])
        return levels


def create_encoder(
    in_channels: int, widths: Sequence[int], block: Block, backbone: str | None, pretrained: bool
) -> nn.Module:
    if len(widths) != 5:
        raise ValueError(f"`widths` takes five numbers, four levels and the bottleneck, not {list(widths)}.")
    if backbone:
        return BackboneEncoder(in_channels, widths[:4], block, backbone, pretrained)
    return PlainEncoder(in_channels, widths[:4], block)


class MirroringUNet(nn.Module):
    """With `mirror`, and outside training, it also looks at each image as if the probe were turned round."""

    def __init__(self, mirror: bool) -> None:
        super().__init__()
        self.mirror = mirror

    def forward(self, image: Tensor) -> Tensor:
        if self.training or not self.mirror:
            return self.logits(image)
        plain, mirrored = self.logits(torch.cat([image, image.flip(3)])).chunk(2)
        return (plain + mirrored.flip(3)) / 2

    def logits(self, image: Tensor) -> Tensor:
        raise NotImplementedError


class PresenceHead(nn.Module):
    """A side task for training: is there a lesion at all? Its logit joins the lesion logits as a last channel.

    Prediction does not ask it. As a veto it lost lesions on validation data, and prevented no false alarm.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * channels, 1)

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        presence = self.linear(mean_max_pool(features)).float()[:, :, None, None]
        return torch.cat([logits, presence.expand_as(logits[:, :1])], 1)
