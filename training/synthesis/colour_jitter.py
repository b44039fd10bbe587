"""Random colour grades, from a faint drift to a heavy look."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .ops import brighten, luma, power
from .sampler import RandomParams, Range

Step = tuple[float, float]  # a standard deviation, and the share of the pictures that get the step


@dataclass(frozen=True)
class Ranges:
    cast: Step = (0.11, 0.6)  # this and the next five are logarithms of gains
    exposure: Step = (0.25, 0.7)
    mid_tones: Step = (0.5, 0.6)
    mid_tone_cast: Step = (0.22, 0.5)
    gamma: Step = (0.2, 0.5)
    saturation: Step = (0.3, 0.8)
    s_curve: Step = (0.05, 0.7)
    hue: Step = (0.12, 0.3)
    split_tone: Step = (0.16, 0.35)
    mean_exposure: float = -0.08
    max_s_curve: float = 0.11  # more would flatten the ends of the curve
    monochrome_share: float = 0.04  # of the heavy grades
    black: Range = (-0.06, 0.16)
    black_cast: float = 0.3
    black_share: float = 0.5
    white_loss: Range = (-0.04, 0.16)
    white_share: float = 0.35


RANGES = Ranges()


def regrade(photos: Tensor, rng: RandomParams, amount: Tensor) -> Tensor:
    """Each photo through one random function of colour alone. `amount` is 0 for none and 1 for a clear look."""

    def scalar(step: Step, mean: float = 0) -> Tensor:
        return (rng.normal(step[0]) + mean) * amount * rng.chance(step[1])

    def cast(std: float, share: float) -> Tensor:
        """Mostly between orange and blue."""
        tint = rng.colour(1, 0, -1.15) * rng.normal(std) + rng.colour(-0.5, 0.6, -0.5) * rng.normal(std / 2)
        return tint * amount * rng.chance(share)

    graded = (photos * (cast(*RANGES.cast) + scalar(RANGES.exposure, RANGES.mean_exposure)).exp()).clamp_(0, 1)
    graded = brighten(graded, (scalar(RANGES.mid_tones) + cast(*RANGES.mid_tone_cast)).exp())
    graded = power(graded, scalar(RANGES.gamma).exp())
    graded = graded - torch.sin(2 * torch.pi * graded) * scalar(RANGES.s_curve).clamp(
        -RANGES.max_s_curve, RANGES.max_s_curve
    )

    grey = luma(graded)
    monochrome = rng.chance(RANGES.monochrome_share) * (amount > 0.7)
    chroma = (graded - grey) * (scalar(RANGES.saturation).exp() * (1 - monochrome))
    chroma = chroma + scalar(RANGES.hue) * (chroma.roll(1, 1) - chroma.roll(-1, 1))
    split_tone = (grey - 0.45) * (0.1 + 4 * grey * (1 - grey)) * cast(*RANGES.split_tone)
    graded = (grey + chroma + split_tone).clamp_(0, 1)

    black = rng.uniform(*RANGES.black) * (1 + cast(RANGES.black_cast, 1)) * amount * rng.chance(RANGES.black_share)
    white = 1 - rng.uniform(*RANGES.white_loss) * amount * rng.chance(RANGES.white_share)
    return (black + (white - black) * graded).clamp_(0, 1)
