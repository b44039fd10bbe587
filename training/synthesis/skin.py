"""Finds skin in photos [pictures, 3, height, width], and varies its tone."""

from dataclasses import dataclass

from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from .sampler import RandomParams, Range


@dataclass(frozen=True)
class Ranges:
    darkened_share: float = 0.35  # photo collections hold far more pale skin than dark
    melanin: Range = (0.3, 1.0)
    absorption: tuple[float, ...] = (0.8, 0.95, 1.05)  # the log loss of red, green and blue for a melanin of 1


RANGES = Ranges()


def skin_mask(photos: Tensor, probability: Tensor) -> Tensor:
    """The teacher's skin, without what cannot be skin by its hue: [pictures, 1, height, width], from 0 to 1."""
    red, green, blue = photos.split(1, 1)
    scale = red + 0.05
    warm = linear_step((red - green) / scale, 0.01, 0.07) * linear_step((red - blue) / scale, 0.02, 0.1)
    return linear_step(probability, 0.15, 0.6) * warm * linear_step(green / scale, 0.2, 0.35)


def random_melanin(rng: RandomParams) -> Tensor:
    return rng.uniform(*RANGES.melanin) * rng.chance(RANGES.darkened_share)


def darken_skin(photos: Tensor, mask: Tensor, melanin: Tensor, rng: RandomParams) -> Tensor:
    """Pale skin darkens most, and skin that is already dark stays."""
    amount = melanin * mask * linear_step(photos[:, :1], 0.1, 0.6)
    return photos * (-amount * rng.colour(*RANGES.absorption)).exp()
