"""Where a picture lies between its bars, and how curves for that part map onto the whole frame."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...curves import Curves
from ..interpolation import hat_basis

TOLERATED_BAR = 0.15  # of the outermost row or column that a crop keeps
MAX_DOUBLED_CELLS = 64  # along a side. Finer grids lose too little in resampling to need doubling.


class Bars(NamedTuple):
    """Depths, as fractions of the frame's height or width."""

    top: float = 0.0
    bottom: float = 0.0
    left: float = 0.0
    right: float = 0.0

    def crop(self, image: Tensor) -> Tensor:
        """A view of what lies between them, in [frames, height, width, ...]."""
        if not any(self):
            return image
        rows, columns = self.spans(image.shape[1], image.shape[2])
        return image[:, rows, columns]

    def on_whole_frame(self, curves: Curves, height: int, width: int, cells: tuple[int, int]) -> Curves:
        """Curves for the crop of a picture this size, resampled to a grid of `cells` over all of it."""
        knots = curves.knots
        for axis, span, side, count in zip((1, 2), self.spans(height, width), (height, width), cells, strict=True):
            if span.stop - span.start == side and knots.shape[axis] == count:
                continue
            step = side / max(count - 1, 1)
            places = torch.linspace(0, side, count, device=knots.device)
            # The first cell in a bar is extrapolated, so that the picture's edge gets its own curves.
            places = (places.clamp(span.start - step, span.stop + step) - span.start) / (span.stop - span.start)
            weights = hat_basis(places, knots.shape[axis])
            knots = torch.tensordot(weights, knots, ([1], [axis])).movedim(0, axis)
        return replace(curves, knots=knots)

    def cells_needed(self, curves: Curves) -> tuple[int, int]:
        """Twice as fine across the bars, since the old cells fall between the new ones."""
        rows, columns = (
            2 * count - 1 if depth and count <= MAX_DOUBLED_CELLS else count
            for count, depth in zip(curves.knots.shape[1:3], (self.top, self.left), strict=True)
        )
        return rows, columns

    def spans(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and the columns between them."""
        return _span(self.top, self.bottom, height), _span(self.left, self.right, width)


def _span(before: float, after: float, length: int) -> slice:
    start, margin = (math.ceil(depth * length - TOLERATED_BAR) for depth in (before, after))
    start = min(start, length - 1)
    return slice(start, max(length - margin, start + 1))
