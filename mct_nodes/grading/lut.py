"""The 3-D look-up table that comes nearest to a set of curves."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..ops.slicing import check_strength
from ..ops.slicing.portable import transform
from ..utils.precision import full_precision
from .extrapolation import LEAST_SHARE, bounded, hue_preserving, lattice, look_up, splat, support
from .global_grade import LOOK_SAMPLES, graded_samples, nearest_look

DEFAULT_SIZE, MIN_SIZE, MAX_SIZE = 33, 2, 65
FITTED_SAMPLES, CHECKED_SAMPLES = 18_000, 30_000
# The sides of the tables of residuals. They are coarse, so that the LUT stays smooth on other pictures.
WIDE_CORRECTIONS, NARROW_CORRECTIONS = (3, 5, 5), (9, 9, 17, 17)


class Lut(NamedTuple):
    table: Tensor  # [blue, green, red, 3]: red runs fastest, as in the file
    mean_error: float  # against the curves' own result, in 8-bit levels
    high_error: float  # the 99th percentile

    @full_precision()
    def __call__(self, colours: Tensor) -> Tensor:
        return look_up(self.table.to(colours.device), colours.float())

    @property
    def verdict(self) -> str:
        return (
            f"The LUT is {self.mean_error:.1f} levels of 255 from the real result on average, "
            f"and within {self.high_error:.0f} for 99% of the pixels."
        )


@full_precision()
@torch.no_grad()
def fit_lut(curves: Curves, image: Tensor, size: int = DEFAULT_SIZE, strength: float = 1.0) -> Lut:
    """One table for all the frames. Only global curves fit in it exactly."""
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"A LUT's size must be from {MIN_SIZE} to {MAX_SIZE}, not {size}.")
    check_strength(strength)
    points = lattice(size)
    if curves.knots.shape[:3] == (1, 1, 1):
        table = _through(curves.to(points.device), points)
    else:
        table = _fitted_table(*graded_samples(curves, image, FITTED_SAMPLES), points)
    table = _weakened(points, table, strength).view(size, size, size, 3)

    colours, results = graded_samples(curves, image, CHECKED_SAMPLES)
    errors = 255 * (look_up(table, colours) - _weakened(colours, results, strength)).abs()
    return Lut(table, errors.mean().item(), errors.amax(1).quantile(0.99).item())


def _fitted_table(colours: Tensor, results: Tensor, points: Tensor) -> Tensor:
    """The global look plus its residuals, coarse to fine. What the wide ones do to unseen colours is bounded."""
    some = slice(None, None, len(colours) // LOOK_SAMPLES | 1)  # odd, so as not to line up in columns
    queries = torch.cat([colours, points])

    def corrected(found: Tensor, sides: tuple[int, ...]) -> Tensor:
        for side in sides:
            missed = results.clamp(0, 1) - found[: len(colours)]
            found = found + look_up(_local_means(colours, missed, side), queries)
        return found

    found = corrected(_through(nearest_look(colours[some], results[some]), queries), WIDE_CORRECTIONS)
    safe = bounded(found, hue_preserving(colours[some], results[some], queries))
    return corrected(torch.lerp(safe, found, support(colours[some], queries)), NARROW_CORRECTIONS)[len(colours) :]


def _through(look: Curves, colours: Tensor) -> Tensor:
    return transform(colours[None, None], look)[0, 0].clamp(0, 1)


def _weakened(colours: Tensor, results: Tensor, strength: float) -> Tensor:
    return torch.lerp(colours, results.clamp(0, 1), strength).clamp(0, 1).contiguous()


def _local_means(colours: Tensor, values: Tensor, side: int) -> Tensor:
    """A table of the mean value near each lattice point, fading to 0 where there are no such colours."""
    sums = splat(colours, F.pad(values, (0, 1), value=1), side)
    return sums[..., :3] / (sums[..., 3:] + LEAST_SHARE)
