"""Pictures that a photo collection lacks: blank frames, bare skies, monochrome and borders."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .ops import luma
from .sampler import RandomParams

BLANK_SHARE, MONOCHROME_SHARE, BORDER_SHARE = 0.03, 0.02, 0.05
SHARPENING = (-0.2, 1.0)  # the amount of an unsharp mask


def with_random_sharpness(photos: Tensor, rng: RandomParams) -> Tensor:
    """A crop of a small photo is softer than the reduced copy of a large one, which the network sees in use."""
    blurred = F.avg_pool2d(photos, 3, 1, 1, count_include_pad=False)
    return torch.lerp(photos, blurred, -rng.uniform(*SHARPENING)).clamp_(0, 1)


def with_edge_cases(source: Tensor, target: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    """Turns a few of the pairs into such pictures."""
    pairs = torch.cat([source, target], 1)
    for share, change in ((BLANK_SHARE, _blank), (MONOCHROME_SHARE, monochrome), (BORDER_SHARE, _bordered)):
        pairs = rng.for_some(share, pairs, change)
    return pairs[:, :3], pairs[:, 3:]


def _backdrop(rng: RandomParams) -> Tensor:
    """A gradient, in some pictures with a sun or faint clouds."""
    tint = rng.colour(-0.3, -0.1, 0.1) * rng.uniform(-0.5, 1.2) + rng.normal(0.15, 3) * rng.chance(0.4)
    middle = rng.uniform(0, 1) * (1 + tint * rng.chance(0.75))
    slope = (rng.y - 0.5) * rng.uniform(-0.4, 1) + (rng.x - 0.5) * rng.normal(0.2)
    shade = slope + rng.noise(5, 3) * rng.uniform(-0.15, 0.1).relu()
    gradient = (middle * (1 + shade * (0.6 - tint) * rng.uniform(0, 1.2))).clamp(0, 1)
    distance = (rng.y - rng.uniform(0, 1)).square() + (rng.x - rng.uniform(0, 1)).square()
    sun = (-distance / rng.log_uniform(0.001, 0.05)).exp() * rng.chance(0.4)
    return gradient + (1 - gradient) * sun


def _blank(pairs: Tensor, rng: RandomParams) -> Tensor:
    return _backdrop(rng).repeat(1, 2, 1, 1)


def monochrome(pairs: Tensor, rng: RandomParams) -> Tensor:
    return torch.cat([luma(side).expand_as(side) for side in pairs.split(3, 1)], 1)


def _bordered(pairs: Tensor, rng: RandomParams) -> Tensor:
    """Black or white bars, pillars or both."""
    shape = rng.uniform(0, 1)
    bars = (rng.y - 0.5).abs() > rng.uniform(0.3, 0.49)
    pillars = (rng.x - 0.5).abs() > rng.uniform(0.25, 0.49)
    return torch.where((bars & (shape < 0.7)) | (pillars & (shape > 0.4)), rng.chance(0.25), pairs)
