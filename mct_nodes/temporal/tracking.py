"""Measures how the colour of the same things changes from each frame of a clip to the next.

Steps between neighbours alone would add up their errors. So frames 4, 16, 64 and 128 apart are matched too, and all
steps are solved together by least squares. These matches form a series-parallel graph, so one pass up the distances and
one down give the exact solution, in linear time.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import blurred
from . import colour_change
from .colour_change import Estimate
from .flow import CELLS, Matches, Thumbnails, compose, find_flow, match, refine_flow, weighted_mean

WINDOW = 128  # steps that are solved together. A few numbers a frame are all that is kept of earlier windows
GROUP = 4  # steps that one longer match spans
CORRELATED = 3.0  # the errors of successive steps are alike, so the variance of their sum is this much larger
REGIONS = 4  # along each side
BLANK = 0.001  # the contrast of a frame that shows nothing
DARK = 0.02


class Track(NamedTuple):
    """One row for each frame. All but `colours` describe the step to it, and are 0 at a cut."""

    colours: Tensor  # [frames, 3, REGIONS * REGIONS]: the mean colour of each region
    cut: Tensor  # [frames]: True for the first frame too
    change: Tensor  # [frames, colour_change.SIZE]
    brightness: Tensor  # [frames, 3]: the log gain of each channel's brighter parts, which gamma leaves alone
    contrast: Tensor  # [frames]: the log gain of the standard deviation
    uneven: Tensor  # [frames, REGIONS * REGIONS]: each region's log gain beyond what `change` explains
    turnover: Tensor  # [frames]: the share of the frame that is new

    @classmethod
    def join(cls, parts: Iterable["Track"]) -> "Track":
        return cls(*(torch.cat(fields) for fields in zip(*parts, strict=True)))

    def take(self, frames: slice) -> "Track":
        return Track(*(field[frames] for field in self))


def track(chunks: Iterable[Tensor]) -> Track:
    """From a clip's thumbnails, which come in runs of any length."""
    return Track.join(track_in_parts(chunks))


def track_in_parts(chunks: Iterable[Tensor]) -> Iterator[Track]:
    for index, colours in enumerate(_windows(chunks)):
        yield _track_window(Thumbnails.of(colours)).take(slice(1 if index else 0, None))


def shots_of(cut: Tensor) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise([*cut.nonzero()[:, 0].tolist(), len(cut)])]


def shot_starts(cut: Tensor, colours: Tensor) -> list[int]:
    """The black frames of a fade match nothing, but are no shot. `colours` is [frames, 3, places]."""
    contrast = colours.std(2).amax(1)
    return [0, *[shot.start for shot in shots_of(cut) if contrast[shot].max() > 3 * BLANK][1:]]


def _contrast_gain(matches: Matches) -> Tensor:
    """[pairs]: the log of the ratio of the two frames' standard deviations."""

    def contrast(colours: Tensor) -> Tensor:
        variance = weighted_mean((colours - weighted_mean(colours, matches.trust)).square(), matches.trust)
        return (variance.mean((1, 2)) + BLANK**2).log() / 2

    return contrast(matches.after) - contrast(matches.before)


def _windows(chunks: Iterable[Tensor]) -> Iterator[Tensor]:
    """Each begins with the last frame of the one before."""
    held: list[Tensor] = []
    for chunk in chunks:
        held.append(chunk)
        while sum(map(len, held)) > WINDOW + 1:
            frames = torch.cat(held)
            yield frames[: WINDOW + 1]
            held = [frames[WINDOW:]]
    yield torch.cat(held)


def _track_window(frames: Thumbnails) -> Track:
    count = len(frames.colours)
    regions = F.adaptive_avg_pool2d(frames.colours, REGIONS).flatten(2)
    shapes = (colour_change.SIZE,), (3,), (), (REGIONS**2,), ()
    found = Track(regions, torch.ones(count, dtype=torch.bool), *(torch.zeros(count, *shape) for shape in shapes))
    if count == 1:
        return found
    before, after = frames.take(slice(-1)), frames.take(slice(1, None))
    flow = find_flow(before, after)
    matches = match(before, after, flow)
    steps, residual = colour_change.estimate(matches)
    found.cut[1:] = ~matches.related
    found.brightness[1:] = _brightness(matches.after, matches.trust) - _brightness(matches.before, matches.trust)
    found.contrast[1:] = _contrast_gain(matches)
    found.uneven[1:] = _uneven(matches, residual)
    found.turnover[1:] = flow.mean((2, 3)).abs().sum(1) / 2
    for shot in shots_of(found.cut):
        if shot.stop - shot.start > 1:
            pairs = slice(shot.start, shot.stop - 1)
            own = Estimate(steps.change[pairs], steps.covariance[pairs])
            found.change[shot.start + 1 : shot.stop] = _solved_together(frames.take(shot), flow[pairs], own)
    for field in found[2:]:
        field[found.cut] = 0
    return found


def _solved_together(frames: Thumbnails, flow: Tensor, steps: Estimate) -> Tensor:
    """The steps' changes, corrected so that each GROUP of them adds up to what a match across it finds."""
    count = len(flow)
    if count == 1:
        return steps.change
    flows, changes, covariances = (
        torch.cat([each, each.new_zeros(-count % GROUP, *each.shape[1:])]).unflatten(0, (-1, GROUP))
        for each in (flow, *steps)
    )
    guess = flows[:, 0]
    for step in range(1, min(GROUP, count)):
        guess = compose(guess, flows[:, step])
    ends = frames.take(torch.tensor([*range(0, count, GROUP), count]))
    before, after = ends.take(slice(-1)), ends.take(slice(1, None))
    flow = refine_flow(before, after, guess)
    total, covariance = changes.sum(1), covariances.sum(1)
    across, _ = colour_change.estimate(match(before, after, flow), Estimate(total, covariance * CORRELATED))
    gap = torch.linalg.solve(covariance, (_solved_together(ends, flow, across) - total)[..., None])
    shared_out: Tensor = changes + (covariances @ gap[:, None])[..., 0]
    return shared_out.flatten(0, 1)[:count]


def _brightness(colours: Tensor, trust: Tensor) -> Tensor:
    return (weighted_mean(colours.square().square(), trust)[..., 0] ** 0.25 + DARK).log()


def _uneven(matches: Matches, residual: Tensor) -> Tensor:
    level = (matches.before + matches.after).mean(1, keepdim=True) / 2 + 0.05
    gain = residual.mean(1, keepdim=True) / level
    weights = matches.trust * level / (1 + (gain / 0.3).square())
    planes = torch.cat([gain * weights, weights], 1).unflatten(2, (CELLS, CELLS))
    sums, totals = blurred(planes, 0.8, (REGIONS, REGIONS)).flatten(2).unbind(1)
    return sums / (totals + 0.02)
