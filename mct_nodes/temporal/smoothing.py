"""Motion-compensated temporal filtering of the curves of one shot."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..ops.interpolation import neighbours
from .flow import CELLS
from .transitions import Transitions

CELL_SIGMA = 0.05  # a cell whose colour differs by more shows something else
LEAST_WEIGHT = 1e-3


class Kernel(NamedTuple):
    """A Gaussian over frames, lowered so that it ends at zero."""

    sigma: float
    reach: int
    dilation: int = 1  # above 1, the curves must already be smooth over that many frames (the a trous algorithm)

    def taps(self, centre: int, frames: int) -> tuple[Tensor, Tensor]:
        """The frames that count, and their weights. The trapezoid rule keeps these continuous at the shot's ends."""
        steps = torch.arange(-(self.reach // self.dilation), self.reach // self.dilation + 1)
        others = (centre + steps * self.dilation).clamp(0, frames - 1).unique()
        gaps = F.pad(others.diff(), (1, 1), value=1)
        bell = (-((others - centre) / self.sigma).square() / 2).exp() - math.exp(-((self.reach / self.sigma) ** 2) / 2)
        return others, bell.relu() * (gaps[1:] + gaps[:-1])


class Shot:
    def __init__(self, small: Tensor, steps: Transitions, positions: Tensor, reliable: Tensor, cancels: bool) -> None:
        """Frames whose `positions` are 1 apart share little. `cancels` takes changes of colour out of the result."""
        self.positions, self.cancels = positions, cancels
        self.reliable = reliable | ~reliable.any()
        self.sources = self.reliable.nonzero()[:, 0]
        self.colours = F.avg_pool2d(small, small.shape[2] // CELLS)
        # Each frame's place and colour in terms of the first's. Doubles keep their ratios exact over a long shot.
        motions = [torch.eye(3).double()]
        for motion in steps.motion[1:].double():
            motions.append(motions[-1] @ motion)
        self.motions = torch.stack(motions)
        gains, offsets = steps.gain.double().clone(), steps.offset.double().clone()
        gains[0], offsets[0] = 1, 0
        self.gains = gains.cumprod(0)
        self.offsets = (offsets * self.gains / gains).cumsum(0)

    def filter(self, curves: Curves, kernel: Kernel, frames: Iterable[int]) -> None:
        """Replaces the curves of those frames of the shot, in place, by means over their neighbours."""
        # [input channel, frames, rows, columns, output channel, knot], so that a curve's knots lie side by side.
        tables = curves.knots.permute(3, 0, 1, 2, 5, 4).clone(memory_format=torch.contiguous_format)
        guides = None if curves.guide is None else curves.guide.clone()
        down, across = (torch.linspace(-1, 1, count) * (count > 1) for count in curves.knots.shape[1:3])
        cells = F.pad(torch.cartesian_prod(down, across).view(-1, 2).flip(1), (0, 1), value=1)
        for frame in frames:
            others, weights = self._neighbours(frame, kernel)
            curves.knots[frame] = self._mean(frame, others, weights, tables, cells)
            if guides is not None and curves.guide is not None:
                curves.guide[frame] = torch.tensordot(weights / weights.sum(), guides[others], 1)

    def _neighbours(self, frame: int, kernel: Kernel) -> tuple[Tensor, Tensor]:
        nearest = int(self.sources[(self.sources - frame).abs().argmin()])
        others, weights = kernel.taps(nearest, len(self.reliable))
        distances = (self.positions[others] - self.positions[nearest]).square().sum(1)
        return others, weights * (-distances / 2).clamp(min=-30).exp() * self.reliable[others]

    def _mean(self, frame: int, others: Tensor, weights: Tensor, tables: Tensor, cells: Tensor) -> Tensor:
        motions = torch.linalg.solve(self.motions[others], self.motions[frame].expand(len(others), 3, 3)).float()
        places = cells @ motions[:, :2].mT
        gains = (self.gains[frame] / self.gains[others]).float()
        offsets = ((self.offsets[frame] - self.offsets[others]) / self.gains[others]).float()
        weights = weights[:, None]
        if len(cells) > 1:
            expected = _at(self.colours[frame, None], cells[None]) * gains[..., None] + offsets[..., None]
            weights = weights * _similarity(_at(self.colours[others], places), expected, places)
        weights = weights / weights.sum(0)
        if not self.cancels:
            return _gathered(list(tables), others, places, weights)
        adapted = _after([each[others] for each in tables], gains, offsets)
        return _gathered(adapted, torch.arange(len(others)), places, weights)


def _at(colours: Tensor, places: Tensor) -> Tensor:
    return F.grid_sample(colours, places[:, None, :, :2], padding_mode="border", align_corners=False)[:, :, 0]


def _similarity(found: Tensor, expected: Tensor, places: Tensor) -> Tensor:
    """Near 1 where another frame shows the same thing at a cell, so that nothing that moves leaves a trail."""
    misfit = (found - expected).square().mean(1) / CELL_SIGMA**2
    outside = (places.abs().amax(2) - 1).relu() * CELLS
    return 1 / (1 + misfit + outside.square()).square() + LEAST_WEIGHT


def _after(tables: list[Tensor], gains: Tensor, offsets: Tensor) -> list[Tensor]:
    """Curves that first apply each frame's gain and offset. Past their ends they are extended linearly."""
    count = tables[0].shape[-1]
    levels = (torch.linspace(0, 1, count) * gains[..., None] + offsets[..., None]) * (count - 1)
    below = levels.floor().clamp(0, count - 2)
    first, fraction = F.one_hot(below.long(), count).float(), (levels - below)[..., None]
    mixes = torch.lerp(first, first.roll(1, 3), fraction).mT.unbind(1)
    return [(each.flatten(1, 3) @ mix).view_as(each) for each, mix in zip(tables, mixes, strict=True)]


def _gathered(tables: list[Tensor], frames: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """For each cell, the weighted sum over those frames of the curves at its place in each."""
    rows, columns = tables[0].shape[1:3]

    def around(place: Tensor, count: int) -> tuple[Tensor, Tensor]:
        cells, fractions = zip(*neighbours((place.T.clamp(-1, 1) + 1) / 2, count), strict=True)
        return torch.stack(cells, 1), torch.stack(fractions, 1)

    (column, across), (row, down) = around(places[..., 0], columns), around(places[..., 1], rows)
    index = (((frames * rows + row) * columns)[:, :, None] + column[:, None]).flatten(1)
    factors = ((down * weights.T[:, None])[:, :, None] * across[:, None]).flatten(1)
    sums = [
        F.embedding_bag(index, each.flatten(0, 2).flatten(1), mode="sum", per_sample_weights=factors) for each in tables
    ]
    return torch.stack(sums, 1).view(rows, columns, 3, 3, -1).mT
