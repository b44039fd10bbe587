"""The frozen VGG encoder of AdaIN and WCT², up to relu4_1, and the decoder that mirrors it."""

from collections.abc import Callable
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from .layers import conv

THIRD_STAGE = {16: 2, 19: 3}  # its convolutions after the first


def rectified(*widths: int) -> nn.Sequential:
    layers = (conv(inputs, outputs, padding="reflect") for inputs, outputs in pairwise(widths))
    return nn.Sequential(*(each for layer in layers for each in (layer, nn.ReLU(inplace=True))))


class VGG(nn.Module):
    """Each step goes from one of relu1_1 to relu3_1 to the next: convolutions, a pooling, and one more."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        if depth not in THIRD_STAGE:
            raise InputError(f"The encoder must be VGG-16 or VGG-19, not VGG-{depth}.")
        self.first = nn.Sequential(nn.Conv2d(3, 3, 1), *rectified(3, 64))
        self.steps = nn.ModuleList(
            nn.ModuleList([rectified(*[width] * (1 + count)), rectified(width, 2 * width)])
            for width, count in ((64, 1), (128, 1), (256, THIRD_STAGE[depth]))
        )
        self.requires_grad_(False)

    def forward(self, planes: Tensor, pool: Callable[[Tensor], Tensor] = nn.MaxPool2d(2)) -> list[Tensor]:  # noqa: B008
        """relu1_1, relu2_1, relu3_1 and relu4_1."""
        levels = [self.first(planes[:, :3])]
        for before, after in (step.children() for step in self.steps):
            levels.append(after(pool(before(levels[-1]))))
        return levels


def decoder_steps(widening: int = 1) -> nn.ModuleList:
    """The encoder's steps backwards. Unpooling may widen the features."""
    steps = nn.ModuleList(
        nn.ModuleList([rectified(2 * width, width), rectified(widening * width, *[width] * count)])
        for width, count in ((256, 3), (128, 1), (64, 1))
    )
    for layer in steps.modules():
        if isinstance(layer, nn.Conv2d):  # with torch's default, little signal is left after eight layers
            nn.init.kaiming_normal_(layer.weight)
    return steps


def shares(planes: Tensor, features: Tensor) -> Tensor:
    """How much each position of `features` counts, by any fourth channel of the picture: [frames, 1, positions]."""
    weights = planes[:, 3:] if planes.shape[1] > 3 else planes.new_ones(()).expand_as(planes[:, :1])
    return F.normalize(F.avg_pool2d(weights, planes.shape[2] // features.shape[2]).flatten(2) + 1e-12, 1, 2)


def mean_and_spread(features: Tensor, planes: Tensor) -> tuple[Tensor, Tensor]:
    """Of each channel, over what counts of the picture: [frames, channels, 1, 1]."""
    flat, weights = features.flatten(2).float(), shares(planes, features)
    mean = (flat * weights).sum(2, keepdim=True)
    spread = (((flat - mean).square() * weights).sum(2, keepdim=True) + 1e-5).sqrt()
    return mean[..., None], spread[..., None]
