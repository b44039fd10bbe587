"""Colour grades as people make them, from a faint drift to a heavy look."""

import torch
from torch import Tensor

from .ops import brighten, colour, luma, power
from .sampler import RandomParams


def regrade(photos: Tensor, rng: RandomParams, amount: Tensor) -> Tensor:
    """Each photo through one random function of colour alone. `amount` is 0 for none and 1 for a clear look."""
    return rng.for_some(amount, photos.clone(), lambda some, fewer: _graded(some, fewer, amount[amount.flatten() > 0]))


def _graded(photos: Tensor, rng: RandomParams, amount: Tensor) -> Tensor:
    def sometimes(probability: float) -> Tensor:
        return amount * rng.chance(probability)

    def cast(spread: float) -> Tensor:
        return colour(1, 0, -1.15) * rng.normal(spread) + colour(-0.5, 0.6, -0.5) * rng.normal(spread / 2)

    graded = (photos * (cast(0.11) * sometimes(0.6) + (rng.normal(0.25) - 0.08) * sometimes(0.7)).exp()).clamp_(0, 1)
    graded = brighten(graded, (rng.normal(0.5) * sometimes(0.6) + cast(0.22) * sometimes(0.5)).exp())
    graded = power(graded, (rng.normal(0.2) * sometimes(0.5)).exp())
    graded = graded - torch.sin(2 * torch.pi * graded) * (rng.normal(0.05) * sometimes(0.7)).clamp(-0.11, 0.11)

    grey = luma(graded)
    chroma = graded - grey
    monochrome = rng.chance(0.04) * (amount > 0.7)
    chroma = chroma * (rng.normal(0.3) * sometimes(0.8)).exp() * (1 - monochrome)
    turn = rng.normal(0.12) * sometimes(0.3)
    chroma = chroma + turn * (chroma.roll(1, 1) - chroma.roll(-1, 1))
    split_tone = (grey - 0.45) * (0.1 + 4 * grey * (1 - grey)) * cast(0.16) * sometimes(0.35)
    graded = (grey + chroma + split_tone).clamp_(0, 1)

    black = rng.uniform(-0.06, 0.16) * (1 + cast(0.3)) * sometimes(0.5)
    white = 1 - rng.uniform(-0.04, 0.16) * sometimes(0.35)
    return (black + (white - black) * graded).clamp_(0, 1)
