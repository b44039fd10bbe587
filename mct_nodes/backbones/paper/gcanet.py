"""GCANet (Chen et al. 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .base import MCT, PaperBackbone, paper_spec
from .layers import conv, normed

WIDTH = 64


class Smoothing(nn.Module):
    """One learned kernel for all channels, which hides the gaps of the dilated convolution after it."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(F.pad(torch.ones(1, 1, 1, 1), [dilation - 1] * 4))

    def forward(self, features: Tensor) -> Tensor:
        return F.conv2d(features, self.weight.expand(WIDTH, -1, -1, -1), padding="same", groups=WIDTH)


class Block(nn.Sequential):
    def __init__(self, dilation: int) -> None:
        def half() -> list[nn.Module]:
            dilated = nn.Conv2d(WIDTH, WIDTH, 3, padding=dilation, dilation=dilation, bias=False)
            smoothing = Smoothing(dilation) if dilation > 1 else nn.Identity()
            return [smoothing, dilated, nn.InstanceNorm2d(WIDTH, affine=True)]

        super().__init__(*half(), nn.ReLU(inplace=True), *half())

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(features + super().forward(features))  # type: ignore[no-untyped-call]


class GCANet(PaperBackbone):
    training_spec = paper_spec(batch_size=12, learning_rate=1e-3)
    side_multiple = 2

    def __init__(self, size: int = 256, form: str = MCT) -> None:
        super().__init__(size, form)
        widths = ((4, 1), (WIDTH, 1), (WIDTH, 2))
        self.stem = nn.Sequential(*(normed(conv(inputs, WIDTH, 3, step, bias=False), True) for inputs, step in widths))
        self.early = nn.Sequential(*map(Block, (2, 2, 2, 4)))
        self.late = nn.Sequential(*map(Block, (4, 4, 1)))
        self.gate = conv(3 * WIDTH, 3)
        self.grow = nn.Sequential(
            normed(nn.ConvTranspose2d(WIDTH, WIDTH, 4, 2, 1), True), normed(conv(WIDTH, WIDTH), True)
        )
        self.end_with(conv(WIDTH, 3, 1))

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        first = self.stem(torch.cat([planes, _edges(planes)], 1) * 255 - 128)
        second = self.early(first)
        third = self.late(second)
        gates = self.gate(torch.cat([first, second, third], 1)).split(1, 1)
        features: Tensor = self.grow(first * gates[0] + second * gates[1] + third * gates[2])
        return features

    def as_picture(self, values: Tensor, image: Tensor) -> Tensor:
        return image + values / 255


def _edges(planes: Tensor) -> Tensor:
    """The mean step to the four neighbours."""
    down, across = (planes.diff(dim=axis).abs().mean(1, keepdim=True) / 4 for axis in (2, 3))
    return F.pad(down, (0, 0, 1, 0)) + F.pad(down, (0, 0, 0, 1)) + F.pad(across, (1, 0)) + F.pad(across, (0, 1))
