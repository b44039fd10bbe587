"""Pictures that a photo collection lacks and users do not: blank frames, bare skies, monochrome and borders."""

import torch
from torch import Tensor

from .ops import colour, luma
from .sampler import Dice


def with_oddities(source: Tensor, target: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Turns a few of the pairs into such pictures, in place."""
    kind = dice.uniform(0, 1).flatten()
    blank, grey, bordered = kind < 0.03, (kind > 0.03) & (kind < 0.05), kind > 0.95
    if blank.any():
        source[blank] = target[blank] = _backdrop(dice.of(blank))
    border, paint = _border(dice.of(bordered))
    for side in (source, target):
        side[grey] = luma(side[grey])
        side[bordered] = torch.where(border, paint, side[bordered])
    return source, target


def _backdrop(dice: Dice) -> Tensor:
    """A gradient, some with a sun or faint clouds. There is nothing in it to repair."""
    tint = colour(-0.3, -0.1, 0.1) * dice.uniform(-0.5, 1.2) + dice.normal(0.15, 3) * dice.chance(0.4)
    middle = dice.uniform(0, 1) * (1 + tint * dice.chance(0.75))
    slope = (dice.y - 0.5) * dice.uniform(-0.4, 1) + (dice.x - 0.5) * dice.normal(0.2)
    shade = slope + dice.noise(5, 3) * dice.uniform(-0.15, 0.1).relu()
    backdrop = middle * (1 + shade * (0.6 - tint) * dice.uniform(0, 1.2))
    distance = (dice.y - dice.uniform(0, 1)).square() + (dice.x - dice.uniform(0, 1)).square()
    sun = (-distance / dice.log_uniform(0.001, 0.05)).exp() * dice.chance(0.4)
    return torch.lerp(backdrop.clamp(0, 1), torch.ones(()), sun)


def _border(dice: Dice) -> tuple[Tensor, Tensor]:
    """Where bars or a frame lie, and whether they are black or white."""
    shape = dice.uniform(0, 1)
    bars = (dice.y - 0.5).abs() > dice.uniform(0.3, 0.49)
    pillars = (dice.x - 0.5).abs() > dice.uniform(0.25, 0.49)
    return (bars & (shape < 0.7)) | (pillars & (shape > 0.4)), dice.chance(0.25)
