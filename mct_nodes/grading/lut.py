"""The 3-D look-up table that comes nearest to a set of curves, and its .cube file."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..ops.slicing import check_strength
from ..ops.slicing.portable import transform
from .global_grade import graded_samples, nearest_look

DEFAULT_SIZE, MIN_SIZE, MAX_SIZE = 33, 2, 65
FITTED_SAMPLES, CHECKED_SAMPLES = 50_000, 30_000
CORRECTION_SIZES = (3, 5, 5, 9, 9)  # coarse, so that the table stays smooth on other pictures
LEAST_SHARE = 0.002  # of the samples; a lattice point with fewer is corrected only in part


class Lut(NamedTuple):
    table: Tensor  # [blue, green, red, 3]: red runs fastest, as in the file
    mean_error: float  # against the curves' own result, in 8-bit levels
    high_error: float  # the 99th percentile

    def __call__(self, colours: Tensor) -> Tensor:
        return _look_up(self.table, colours)

    @property
    def verdict(self) -> str:
        return (
            f"The LUT is {self.mean_error:.1f} levels of 255 from the real result on average, "
            f"and within {self.high_error:.0f} for 99% of the pixels."
        )


@torch.no_grad()
def fit_lut(curves: Curves, image: Tensor, size: int = DEFAULT_SIZE, strength: float = 1.0) -> Lut:
    """One table for all the frames. Only global curves fit in it exactly."""
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"A LUT's size must be from {MIN_SIZE} to {MAX_SIZE}, not {size}.")
    check_strength(strength)
    steps = torch.linspace(0, 1, size)
    lattice = torch.cartesian_prod(steps, steps, steps).flip(1)
    if curves.knots.shape[:3] == (1, 1, 1):
        table = _through(curves.to(lattice.device), lattice)
    else:
        colours, results = graded_samples(curves, image, FITTED_SAMPLES)
        look = nearest_look(colours, results)
        table, missed = _through(look, lattice), results.clamp(0, 1) - _through(look, colours)
        for side in CORRECTION_SIZES:
            correction = _local_means(colours, missed, side)
            table, missed = table + _look_up(correction, lattice), missed - _look_up(correction, colours)
    table = _weakened(lattice, table, strength).view(size, size, size, 3)

    colours, results = graded_samples(curves, image, CHECKED_SAMPLES)
    errors = 255 * (_look_up(table, colours) - _weakened(colours, results, strength)).abs()
    return Lut(table, errors.mean().item(), errors.amax(1).quantile(0.99).item())


def _through(look: Curves, colours: Tensor) -> Tensor:
    return transform(colours[None, None], look)[0, 0].clamp(0, 1)


def _weakened(colours: Tensor, results: Tensor, strength: float) -> Tensor:
    return torch.lerp(colours, results.clamp(0, 1), strength).clamp(0, 1).contiguous()


def _look_up(table: Tensor, colours: Tensor) -> Tensor:
    found = F.grid_sample(table.movedim(-1, 0)[None], colours.reshape(1, 1, 1, -1, 3) * 2 - 1, align_corners=True)
    return found.view(3, -1).T.reshape(colours.shape)


def _local_means(colours: Tensor, values: Tensor, side: int) -> Tensor:
    """A table of the mean value near each lattice point, fading to 0 where there are no such colours."""
    red, green, blue = (1 - (colours.T[..., None] * (side - 1) - torch.arange(side)).abs()).relu()
    weighted = (red[:, :, None] * F.pad(values, (0, 1), value=1)[:, None]).flatten(1)
    sums: Tensor = ((blue[:, :, None] * green[:, None]).flatten(1).T @ weighted).view(side, side, side, 4) / len(
        colours
    )
    return sums[..., :3] / (sums[..., 3:] + LEAST_SHARE)
