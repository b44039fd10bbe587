"""Where a picture lies between its bars, and how curves for that part map onto the whole frame."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...curves import Curves
from ...utils.tensors import CPU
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

    def spans(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and the columns between them."""
        return _span(self.top, self.bottom, height), _span(self.left, self.right, width)


def on_whole_frames(parts: Sequence[Curves], bars: Sequence[Bars], height: int, width: int) -> Curves:
    """Curves that were made for the crops of pictures this size, resampled to one grid over all of them, and joined."""
    pairs = list(zip(parts, bars, strict=True))
    rows = max(_cells_needed(part.knots.shape[1], each.top) for part, each in pairs)
    columns = max(_cells_needed(part.knots.shape[2], each.left) for part, each in pairs)

    def widened(curves: Curves, bars: Bars) -> Curves:
        down, across = bars.spans(height, width)
        knots = _resampled(_resampled(curves.knots, 1, down, height, rows), 2, across, width, columns)
        return replace(curves, knots=knots, bars=torch.tensor([bars] * len(curves), device=CPU))

    return Curves.join([widened(*pair) for pair in pairs])


def _cells_needed(cells: int, depth: float) -> int:
    """Twice as fine across bars, since the old cells fall between the new ones."""
    return 2 * cells - 1 if depth and cells <= MAX_DOUBLED_CELLS else cells


def _resampled(knots: Tensor, axis: int, span: slice, side: int, cells: int) -> Tensor:
    if span.stop - span.start == side and knots.shape[axis] == cells:
        return knots
    step = side / max(cells - 1, 1)
    # The first cell in a bar is extrapolated, so that the picture's edge gets its own curves.
    places = torch.linspace(0, side, cells, device=knots.device).clamp(span.start - step, span.stop + step)
    weights = hat_basis((places - span.start) / (span.stop - span.start), knots.shape[axis])
    resampled: Tensor = torch.tensordot(weights, knots, ([1], [axis]))
    return resampled.movedim(0, axis)


def _span(before: float, after: float, length: int) -> slice:
    start, margin = (math.ceil(depth * length - TOLERATED_BAR) for depth in (before, after))
    start = min(start, length - 1)
    return slice(start, max(length - margin, start + 1))
