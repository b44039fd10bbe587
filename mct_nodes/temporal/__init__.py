"""Makes a clip's result steady: each frame takes a weighted mean of its neighbours' curves, moved with the picture."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from ..curves import Curves
from ..utils.batching import Progress
from .smoothing import Shot
from .transitions import Links, find_links, thumbnails

# Two frames share little once their light differs by this much: a real change is followed, not smoothed.
LIGHT_REACH = 0.04
TARGET_REACH = 0.1  # wider, since an edit made frame by frame flickers
UNEXPLAINED_NOISE, UNEXPLAINED_REACH = 0.0025, 0.002
NEW_REFERENCE = 0.01  # a step in a reference's colour
REGRADED, NEW_EDIT = 0.025, 0.06  # differences at which a picture, or an edit of it, is another version
MAX_GAIN = 1.5


def smooth_curves(
    curves: Curves,
    frames: Tensor,
    references: Sequence[Tensor] = (),
    target: Tensor | None = None,
    unreliable: Sequence[int] = (),
    progress: Progress | None = None,
) -> Curves:
    """One set of curves for each frame, and how many shots they fall into.

    With `references` or a `target` to aim for, changes in the frames' own colour are cancelled; otherwise they are
    followed. An `unreliable` frame takes the curves of the nearest other one in its shot.
    """
    if len(curves) == 1 or len(frames) == 1:
        return curves
    small = thumbnails(frames)
    links = find_links(small)
    cancels = (target is not None or bool(references)) and curves.guide is None
    cut, distances = links.cut.clone(), []
    if cancels:
        # Colour that is so far gone cannot be brought back, as at the end of a fade.
        cut |= links.gain.log().abs().amax(1) > torch.tensor(MAX_GAIN).log()
        # A jump in saturation or gamma cannot be carried across. Each side's own curves take care of it.
        usual = max(3 * links.unexplained.median().item(), UNEXPLAINED_NOISE)
        distances.append((links.unexplained[:, None] - usual).relu() / UNEXPLAINED_REACH)
    else:
        distances += [links.light / LIGHT_REACH, 4 * (links.difference[:, None] / REGRADED - 1).relu()]
    for theirs in (_links_of(pictures, len(small)) for pictures in references):
        cut |= theirs.cut | (theirs.light.abs().amax(1) > NEW_REFERENCE) | (theirs.difference > REGRADED)
        distances.append(theirs.light / LIGHT_REACH)
    if target is not None:
        theirs = _links_of(target, len(small))
        cut |= theirs.cut | (theirs.difference > links.difference + NEW_EDIT)
        in_both = theirs.light.clamp(links.light.clamp(max=0), links.light.clamp(min=0))
        distances += [theirs.light / TARGET_REACH, in_both * 4 / LIGHT_REACH]

    positions = torch.cat(distances, 1).cumsum(0)
    reliable = torch.ones(len(small), dtype=torch.bool).index_fill(0, torch.tensor(unreliable).long(), False)
    given = curves.to(small.device)
    knots, guide = given.knots.clone(), None if given.guide is None else given.guide.clone()
    starts = cut.nonzero()[:, 0].tolist()
    for start, stop in pairwise([*starts, len(small)]):
        if stop - start == 1:
            continue
        part = slice(start, stop)
        shot = Shot(
            given[part], small[part], Links(*(each[part] for each in links)), positions[part], reliable[part], cancels
        )
        for frame in range(start, stop):
            if progress:
                progress(frame, len(small))
            knots[frame], mixed_guide = shot.steady(frame - start)
            if guide is not None and mixed_guide is not None:
                guide[frame] = mixed_guide
    return replace(curves, knots=knots.to(curves.knots.device), guide=guide, shots=len(starts))


def _links_of(pictures: Tensor, frames: int) -> Links:
    """The last picture repeats."""
    links = find_links(thumbnails(pictures[:frames]))
    missing = frames - len(links.cut)
    return Links(*(torch.cat([field, field.new_zeros(missing, *field.shape[1:])]) for field in links))
