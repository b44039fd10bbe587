"""Pictures that a photo collection lacks and users do not: blank frames, bare skies, monochrome and borders."""

import torch
from torch import Tensor

from .ops import colour, luma
from .sampler import RandomParams


def with_edge_cases(source: Tensor, target: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    """Turns a few of the pairs into such pictures, in place."""
    kind = rng.uniform(0, 1).flatten()
    blank, grey, bordered = kind < 0.03, (kind > 0.03) & (kind < 0.05), kind > 0.95
    if blank.any():
        source[blank] = target[blank] = _backdrop(rng.of(blank))
    border, paint = _border(rng.of(bordered))
    for side in (source, target):
        side[grey] = luma(side[grey])
        side[bordered] = torch.where(border, paint, side[bordered])
    return source, target


def _backdrop(rng: RandomParams) -> Tensor:
    """A gradient, some with a sun or faint clouds. There is nothing in it to repair."""
    tint = colour(-0.3, -0.1, 0.1) * rng.uniform(-0.5, 1.2) + rng.normal(0.15, 3) * rng.chance(0.4)
    middle = rng.uniform(0, 1) * (1 + tint * rng.chance(0.75))
    slope = (rng.y - 0.5) * rng.uniform(-0.4, 1) + (rng.x - 0.5) * rng.normal(0.2)
    shade = slope + rng.noise(5, 3) * rng.uniform(-0.15, 0.1).relu()
    backdrop = middle * (1 + shade * (0.6 - tint) * rng.uniform(0, 1.2))
    distance = (rng.y - rng.uniform(0, 1)).square() + (rng.x - rng.uniform(0, 1)).square()
    sun = (-distance / rng.log_uniform(0.001, 0.05)).exp() * rng.chance(0.4)
    return torch.lerp(backdrop.clamp(0, 1), torch.ones(()), sun)


def _border(rng: RandomParams) -> tuple[Tensor, Tensor]:
    """Where bars or a frame lie, and whether they are black or white."""
    shape = rng.uniform(0, 1)
    bars = (rng.y - 0.5).abs() > rng.uniform(0.3, 0.49)
    pillars = (rng.x - 0.5).abs() > rng.uniform(0.25, 0.49)
    return (bars & (shape < 0.7)) | (pillars & (shape > 0.4)), rng.chance(0.25)
