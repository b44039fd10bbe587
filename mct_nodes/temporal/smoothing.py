"""Averages curves over the frames of one shot."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..ops.slicing.lattice import neighbours
from .transitions import Links

SPREAD, REACH = 8.0, 20  # in frames: of the bell curve, and where it has been lowered to zero
CELL_SIDE = 16  # what a cell shows is judged this coarsely
CELL_REACH = 0.05  # a cell whose colour differs by more shows something else
LEAST_SAY = 1e-3


class Shot:
    def __init__(
        self, curves: Curves, small: Tensor, links: Links, positions: Tensor, reliable: Tensor, cancels: bool
    ) -> None:
        """`positions` say how unlike the frames' light is. `cancels` takes changes of colour out of the result."""
        self.guide, self.positions, self.cancels = curves.guide, positions, cancels
        # [input channel, frames, rows, columns, output channel, knot], so that a run of frames is never copied.
        self.knots = curves.knots.permute(3, 0, 1, 2, 5, 4).contiguous()
        self.reliable = reliable | ~reliable.any()
        self.sources = self.reliable.nonzero()[:, 0]
        self.colours = F.avg_pool2d(small, small.shape[2] // CELL_SIDE)
        # Each frame's place and colour in terms of the first's. Doubles keep their ratios exact over a long shot.
        motions = [torch.eye(3).double()]
        for motion in links.motion[1:].double():
            motions.append(motions[-1] @ motion)
        self.motions = torch.stack(motions)
        gains, offsets = links.gain.double().clone(), links.offset.double().clone()
        gains[0], offsets[0] = 1, 0
        self.gains = gains.cumprod(0)
        self.offsets = (offsets * self.gains / gains).cumsum(0)
        rows, columns = curves.knots.shape[1:3]
        down, across = (torch.linspace(-1, 1, count) * (count > 1) for count in (rows, columns))
        self.cells = F.pad(torch.cartesian_prod(down, across).view(-1, 2).flip(1), (0, 1), value=1)

    def steady(self, frame: int) -> tuple[Tensor, Tensor | None]:
        """The frame's knots and guide."""
        nearest = int(self.sources[(self.sources - frame).abs().argmin()])
        others = slice(max(0, nearest - REACH + 1), min(nearest + REACH, len(self.reliable)))
        away = torch.arange(others.start, others.stop) - nearest
        bell = (-(away / SPREAD).square() / 2).exp() - math.exp(-((REACH / SPREAD) ** 2) / 2)
        unlike = (self.positions[others] - self.positions[nearest]).square().sum(1)
        says = bell * (-unlike / 2).clamp(min=-30).exp() * self.reliable[others]

        motions = torch.linalg.solve(self.motions[others], self.motions[frame].expand(len(says), 3, 3)).float()
        places = self.cells @ motions[:, :2].mT
        gains = (self.gains[frame] / self.gains[others]).float()
        offsets = ((self.offsets[frame] - self.offsets[others]) / self.gains[others]).float()
        weights = says[:, None] * self._likeness(frame, others, places, gains, offsets)

        knots = list(self.knots[:, others])
        if self.cancels:
            knots = _after(knots, gains, offsets)
        mean_guide = None if self.guide is None else torch.tensordot(says / says.sum(), self.guide[others], 1)
        return _gathered(knots, places, weights / weights.sum(0)), mean_guide

    def _likeness(self, frame: int, others: slice, places: Tensor, gains: Tensor, offsets: Tensor) -> Tensor:
        """Whether each other frame shows the same thing at each cell, so that nothing that moves leaves a trail."""
        if len(self.cells) == 1:
            return torch.ones(len(places), 1)

        def at(colours: Tensor, where: Tensor) -> Tensor:
            return F.grid_sample(colours, where[:, None], padding_mode="border", align_corners=False)[:, :, 0]

        expected = at(self.colours[frame, None], self.cells[None, :, :2]) * gains[..., None] + offsets[..., None]
        misfit = (at(self.colours[others], places) - expected).square().mean(1) / CELL_REACH**2
        beyond = (places.abs().amax(2) - 1).relu() * CELL_SIDE
        return 1 / (1 + misfit + beyond.square()).square() + LEAST_SAY


def _after(knots: list[Tensor], gains: Tensor, offsets: Tensor) -> list[Tensor]:
    """Curves that first apply each frame's gain and offset. Past their ends they go straight on."""
    count = knots[0].shape[-1]
    levels = (torch.linspace(0, 1, count) * gains[..., None] + offsets[..., None]) * (count - 1)
    below = levels.floor().clamp(0, count - 2)
    first, share = F.one_hot(below.long(), count).float(), (levels - below)[..., None]
    mixes = torch.lerp(first, first.roll(1, 3), share).mT.unbind(1)
    return [(each.flatten(1, 3) @ mix).view_as(each) for each, mix in zip(knots, mixes, strict=True)]


def _gathered(knots: list[Tensor], places: Tensor, weights: Tensor) -> Tensor:
    """For each cell, the weighted sum over frames of the curves at its place in each."""
    frames, rows, columns = knots[0].shape[:3]

    def around(place: Tensor, count: int) -> tuple[Tensor, Tensor]:
        cells, shares = zip(*neighbours((place.T.clamp(-1, 1) + 1) / 2, count), strict=True)
        return torch.stack(cells, 1), torch.stack(shares, 1)

    (column, across), (row, down) = around(places[..., 0], columns), around(places[..., 1], rows)
    index = (((torch.arange(frames) * rows + row) * columns)[:, :, None] + column[:, None]).flatten(1)
    shares = ((down * weights.T[:, None])[:, :, None] * across[:, None]).flatten(1)
    tables = (each.view(frames * rows * columns, -1) for each in knots)
    sums = [F.embedding_bag(index, table, mode="sum", per_sample_weights=shares) for table in tables]
    return torch.stack(sums, 1).view(rows, columns, 3, 3, -1).mT
