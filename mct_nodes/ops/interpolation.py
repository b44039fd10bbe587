"""Linear interpolation between evenly spaced points: the knots of a curve, or the cells of a grid (equation 8)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def split(position: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For positions from 0 to 1 among `count` points: the point before each, and the fraction towards the next."""
    scaled = position * (count - 1)
    before = scaled.long().clamp(0, max(count - 2, 0))
    return before, scaled - before


def neighbours(position: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
    """The two points around each position, each with its weight."""
    before, fraction = split(position, count)
    return [(before, 1 - fraction), ((before + 1).clamp(max=count - 1), fraction)]


def hat_basis(position: Tensor, count: int) -> Tensor:
    """The weight of every point for each position: [..., count]."""
    before, fraction = split(position[..., None], count)
    weights = position.new_zeros(*position.shape, count)
    return weights.scatter_(-1, (before + 1).clamp(max=count - 1), fraction).scatter_(-1, before, 1 - fraction)


def apply_curve(curves: Tensor, values: Tensor) -> Tensor:
    """Each frame's values through its curve, [frames, knots]."""
    before, fraction = split(values.flatten(1), curves.shape[1])
    return torch.addcmul(curves.gather(1, before), curves.diff().gather(1, before), fraction).view_as(values)


def positions(pixels: int, cells: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """`split` for the pixels along one side of a picture, as arrays."""
    before, fraction = split(torch.linspace(0, 1, pixels, dtype=torch.float64, device="cpu"), cells)
    return before.numpy().astype(np.int32), fraction.numpy().astype(np.float32)
