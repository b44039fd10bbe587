"""Finds a clip's fades, so that a model can grade the frames as they were before the fade was applied.

A model that saw the faded frames would lift them as if they were underexposed, until it gave up and dropped to black.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..utils.tensors import clamp01, from_float, to_float
from .flow import thumbnails
from .ramps import find_ramps
from .tracking import BLANK, Track, shots_of, track, track_in_parts

DEEPEST_DIMMING = 0.3  # a ramp to black or white that leaves less of the contrast than this is a fade
DEEPEST_FOG = 0.08  # and to any other colour
NEAR_END = 0.12  # how far from black or white the colour may be
SUDDEN = 0.62  # a ramp that does this share in one step is a light being switched, which a model follows
NEARLY_BLANK = 0.025  # between two frames of less contrast than this, a cut is not believed
LEAST_OPACITY = 0.005
LOOKAHEAD = 300  # frames: the longest fade that a stream follows exactly


class Fades(NamedTuple):
    """Each frame is `opacity` times the picture, plus `veil`."""

    opacity: Tensor  # [frames]
    veil: Tensor  # [frames, 3]

    def take(self, frames: slice) -> "Fades":
        return Fades(self.opacity[frames], self.veil[frames])

    def removed_from(self, frames: Tensor) -> Tensor:
        faded = (self.opacity < 1).nonzero()[:, 0].tolist()
        if not faded:
            return frames
        pictures = frames.clone(memory_format=torch.contiguous_format)
        for frame in faded:
            colours = to_float(frames[frame, ..., :3])
            colours = clamp01((colours - self.veil[frame].to(colours)) / float(self.opacity[frame]))
            pictures[frame, ..., :3] = from_float(colours, frames.dtype)
        return pictures

    def added_to(self, curves: Curves) -> Curves:
        """Curves that take the fade off a frame, grade it as these do, and put the fade back."""
        if not (self.opacity < 1).any():
            return curves
        opacity, veil = self.opacity.to(curves.knots).view(-1, 1, 1), self.veil.to(curves.knots)
        guide = torch.eye(3, 4).to(veil).expand(len(curves), 3, 4) if curves.guide is None else curves.guide
        matrix = guide[..., :3] / opacity
        guide = torch.cat([matrix, guide[..., 3:] - matrix @ veil[..., None]], 2)
        opacity, veil = opacity.view(-1, 1, 1, 1, 1, 1), veil.view(-1, 1, 1, 1, 1, 3)
        knots = _faded_logits(curves.knots, opacity, veil) if curves.tanh else curves.knots * opacity + veil / 3
        return replace(curves, knots=knots, guide=guide)


def following_fades(predict: Callable[[Tensor], Curves], frames: Tensor) -> Curves:
    """The curves that `predict` gives the frames without their fades, with the fades put back."""
    if len(frames) < 3:
        return predict(frames)
    small = thumbnails(frames)
    contrast = small.flatten(2).var(2).mean(1).sqrt()
    if contrast.min() > 1.5 * DEEPEST_DIMMING * contrast.max():  # spares most clips the search
        return predict(frames)
    fades = find_fades(track([small]))
    return fades.added_to(predict(fades.removed_from(frames)))


def without_fades(chunks: Iterable[Tensor]) -> Iterator[tuple[Tensor, Fades]]:
    """Each run of a clip's frames without its fades, and those fades. It reads LOOKAHEAD frames ahead of them."""
    held: deque[Tensor] = deque()

    def holding() -> Iterator[Tensor]:
        for chunk in chunks:
            held.append(chunk)
            yield thumbnails(chunk)

    parts: list[Track] = []
    done = 0  # of the frames in `parts`
    for part in itertools.chain(track_in_parts(holding()), [None]):
        tracked = Track.join(parts if part is None else [*parts, part])
        fades, ready = find_fades(tracked), len(tracked.cut) - (0 if part is None else LOOKAHEAD)
        while held and done + len(held[0]) <= ready:
            own = fades.take(slice(done, done := done + len(held[0])))
            yield own.removed_from(held.popleft()), own
        shot_start = int(_joined_at_blanks(tracked).cut[: done + 1].nonzero()[-1])
        parts, done = [tracked.take(slice(shot_start, None))], done - shot_start


def find_fades(tracked: Track) -> Fades:
    tracked = _joined_at_blanks(tracked)
    fades = Fades(torch.ones(len(tracked.cut)), torch.zeros(len(tracked.cut), 3))
    for shot in shots_of(tracked.cut):
        _find_in_shot(tracked.contrast[shot].cumsum(0), tracked.colours[shot].mean(2), fades.take(shot))
    return fades


def _joined_at_blanks(tracked: Track) -> Track:
    """A blank frame matches nothing, so it reads as a cut. Here it continues the shots on both sides."""
    contrast = (tracked.colours.var(2).mean(1) + BLANK**2).sqrt()
    less, more = torch.stack([contrast[1:], contrast[:-1]]).aminmax(dim=0)
    blank = F.pad((less < 3 * BLANK) | (more < NEARLY_BLANK), (1, 0)) & tracked.cut
    steps = contrast.log().diff(prepend=torch.zeros(1))
    return tracked._replace(cut=tracked.cut & ~blank, contrast=torch.where(blank, steps, tracked.contrast))


def _find_in_shot(levels: Tensor, colours: Tensor, fades: Fades) -> None:
    """Fills in `fades`. A fade-out holds until the next fade starts, and a fade-in since the last one ended."""
    found = []
    for start, end in find_ramps(levels):
        top, bottom = (start, end) if levels[start] > levels[end] else (end, start)
        left = math.exp(levels[bottom] - levels[top])
        colour = ((colours[bottom] - left * colours[top]) / (1 - left)).clamp(0, 1)
        plain = colour.max() < NEAR_END or colour.min() > 1 - NEAR_END
        largest_step = (levels[start : end + 1] - levels[top]).exp().diff().abs().max()
        if left < (DEEPEST_DIMMING if plain else DEEPEST_FOG) and largest_step < SUDDEN * (1 - left):
            found.append((start, end, top, colour))
    for index, (start, end, top, colour) in enumerate(found):
        if top == start:
            frames = slice(start, found[index + 1][0] if index + 1 < len(found) else len(levels))
        else:
            frames = slice(start if index else 0, end)
        opacity = (levels[frames] - levels[top]).exp().clamp(LEAST_OPACITY, 1)
        fades.opacity[frames], fades.veil[frames] = opacity, (1 - opacity[:, None]) * colour


def _faded_logits(knots: Tensor, opacity: Tensor, veil: Tensor) -> Tensor:
    """The same under a tanh: exact for greys, and to first order for other colours."""
    grey = knots.sum(3, keepdim=True)
    before = grey.tanh().clamp(-0.9999, 0.9999)
    after = (opacity * (1 + before) + 2 * veil - 1).clamp(-0.9999, 0.9999)
    slope = opacity * (1 - before.square()) / (1 - after.square())
    return torch.where(opacity < 1, after.atanh() / 3 + slope * (knots - grey / 3), knots)
