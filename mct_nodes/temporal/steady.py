"""Keeps the curves that are made for each frame of a clip steady within each shot."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..curves import Curves
from ..utils.batching import Progress
from ..utils.precision import full_precision
from .flow import thumbnails
from .smoothing import Kernel, Shot
from .tracking import shot_starts, shots_of
from .transitions import Transitions, find_transitions

Predictor = Callable[[Tensor], Curves]  # gives each of the frames its curves

KERNELS = (Kernel(8.0, 20),)
# A style's curves depend on all that is in view. Only a mean over seconds keeps a thing's colour through a pan.
STYLE_KERNELS = Kernel(5.0, 12), Kernel(48.0, 72, dilation=8)
# Two frames share little once their light differs by this much: a real change is followed, not smoothed.
LIGHT_SIGMA = 0.04
TARGET_SIGMA = 0.1  # wider, since an edit made frame by frame flickers
UNEXPLAINED_NOISE, UNEXPLAINED_SIGMA = 0.0025, 0.002
NEW_REFERENCE = 0.01  # a step in a reference's colour
REGRADED, NEW_EDIT = 0.025, 0.06  # differences at which a picture, or an edit of it, is another version
MAX_GAIN = 1.5
WINDOW_FRAMES = 128


@full_precision()
def smooth_curves(
    curves: Curves,
    frames: Tensor,
    references: Sequence[Tensor] = (),
    target: Tensor | None = None,
    unreliable: Sequence[int] = (),
    progress: Progress | None = None,
) -> Curves:
    """Each frame's curves as a weighted mean of its neighbours', moved with the picture, and the number of shots.

    With `references` or a `target` to aim for, changes in the frames' own colour are cancelled; otherwise they are
    followed. An `unreliable` frame takes the curves of the nearest other one in its shot.
    """
    if len(curves) == 1 or len(frames) == 1:
        return curves
    small = thumbnails(frames)
    steps = find_transitions(small)
    cancels = (target is not None or bool(references)) and curves.guide is None
    cut, positions = _separation(steps, cancels, references, target)
    reliable = torch.ones(len(small), dtype=torch.bool).index_fill(0, torch.tensor(unreliable).long(), False)
    guide = None if curves.guide is None else curves.guide.to(small.device, copy=True)
    smoothed = replace(curves, knots=curves.knots.to(small.device, copy=True), guide=guide)
    for part in shots_of(cut):
        if part.stop - part.start > 1:
            own_steps = Transitions(*(each[part] for each in steps))
            shot = Shot(small[part], own_steps, positions[part], reliable[part], cancels)
            for kernel in STYLE_KERNELS if references else KERNELS:
                shot.filter(smoothed[part], kernel, _reporting(part, len(small), progress))
    return replace(smoothed.to(curves.knots.device), shots=len(shot_starts(cut, small.flatten(2))))


def in_windows(predict: Predictor, chunks: Iterable[Tensor], styled: bool) -> Iterator[Curves]:
    """The curves of a clip of any length, a run of frames at a time, as if `predict` had been given all of it.

    Each window has the frames that smoothing reaches on either side of those that it is for.
    """
    margin = sum(kernel.reach for kernel in (STYLE_KERNELS if styled else KERNELS))
    held: list[Tensor] = []
    done = 0  # of the frames that are held
    for chunk in chunks:
        held.append(chunk)
        if (ready := sum(map(len, held)) - margin) >= done + WINDOW_FRAMES:
            held = [torch.cat(held)]
            yield predict(held[0])[list(range(done, ready))]
            done = min(ready, margin)
            held = [held[0][ready - done :].clone()]
    held = [torch.cat(held)]
    yield predict(held[0])[done:]


def _reporting(shot: slice, total: int, progress: Progress | None) -> Iterator[int]:
    for frame in range(shot.start, shot.stop):
        if progress:
            progress(frame, total)
        yield frame - shot.start


def _separation(
    steps: Transitions, cancels: bool, references: Sequence[Tensor], target: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The frames that share nothing with the one before, and coordinates whose distances weaken the sharing."""
    cut, distances = steps.cut.clone(), []
    if cancels:
        # A step of light this large is meant, and cancelling it would amplify noise.
        cut |= steps.gain.log().abs().amax(1) > torch.tensor(MAX_GAIN).log()
        # A jump in saturation or gamma cannot be carried across. Each side's own curves take care of it.
        usual = max(3 * steps.unexplained.median().item(), UNEXPLAINED_NOISE)
        distances.append((steps.unexplained[:, None] - usual).relu() / UNEXPLAINED_SIGMA)
    else:
        distances += [steps.light / LIGHT_SIGMA, 4 * (steps.difference[:, None] / REGRADED - 1).relu()]
    for theirs in (_transitions_of(pictures, len(cut)) for pictures in references):
        cut |= theirs.cut | (theirs.light.abs().amax(1) > NEW_REFERENCE) | (theirs.difference > REGRADED)
        distances.append(theirs.light / LIGHT_SIGMA)
    if target is not None:
        theirs = _transitions_of(target, len(cut))
        cut |= theirs.cut | (theirs.difference > steps.difference + NEW_EDIT)
        in_both = theirs.light.clamp(steps.light.clamp(max=0), steps.light.clamp(min=0))
        distances += [theirs.light / TARGET_SIGMA, in_both * 4 / LIGHT_SIGMA]
    return cut, torch.cat(distances, 1).cumsum(0)


def _transitions_of(pictures: Tensor, frames: int) -> Transitions:
    """The last picture repeats."""
    steps = find_transitions(thumbnails(pictures[:frames]))
    missing = frames - len(steps.cut)
    return Transitions(*(torch.cat([field, field.new_zeros(missing, *field.shape[1:])]) for field in steps))
