"""Makes the curves that take colour drift and flicker out of each shot of a clip."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves
from ..errors import InputError
from ..ops.registration import sampling_grid, warp
from ..ops.resize import resize
from ..utils.batching import Progress
from ..utils.precision import full_precision
from ..utils.tensors import channels_first, channels_last, checked_image, linear_step
from . import colour_change
from .flow import SIDE, Thumbnails, find_flow, match, refine_flow, thumbnails
from .intent import deliberate_steps, flashes
from .ramps import median_filtered
from .tracking import WINDOW, Track, shot_starts, shots_of, track

DRIFT, FLICKER = "drift and flicker", "flicker only"
REMOVALS = (DRIFT, FLICKER)
LEVEL = 1 / 255
UNSEEN = 0.4 * LEVEL, 0.8 * LEVEL  # a shot that needs less than the first is left exactly as it is
FLICKER_SIGMA = 6.0  # in frames: slower changes are not flicker
MEMORY = 2.0, 8.0  # once the view has moved this many frame widths, old drift starts to be forgotten, at this scale
ANCHOR_CROPS = (1.0, 0.87, 0.75, 0.65, 0.56)  # of one side: a video model crops its pictures to the clip's shape


@dataclass(frozen=True, eq=False)
class Drift:
    """What was found in a clip. It holds 18 numbers a frame, so it suits clips of any length."""

    corrections: Tensor  # [frames, colour_change.SIZE]
    removed: Tensor  # [frames]: the mean size of each frame's correction, from 0 to 1
    shots: list[int]  # the first frame of each
    unmatched: list[str]  # "first" and "last", if that picture does not show the scene at its end of the clip
    ending: Tensor  # a thumbnail of the last frame as it was, [1, SIDE, SIDE, 3]

    @property
    def curves(self) -> Curves:
        """One global grade for each frame."""
        return replace(self.curves_of(slice(None)), shots=len(self.shots))

    @full_precision()
    def curves_of(self, frames: slice) -> Curves:
        return colour_change.as_curves(self.corrections[frames])

    @property
    def summary(self) -> str:
        frames, shots = len(self.removed), len(self.shots)
        starts = ", ".join(map(str, self.shots[:8])) + (" and so on" if shots > 8 else "")
        found = f"{frames} frame{'s' * (frames > 1)}, " + (
            f"{shots} shots, from frames {starts}." if shots > 1 else "1 shot."
        )
        if not self.removed.any():
            return f"{found} There is nothing to remove."
        worst, levels = int(self.removed.argmax()), self.removed / LEVEL
        return (
            f"{found} Removed {levels.mean():.1f} of 255 levels on average, and {levels[worst]:.1f} in frame {worst}."
        )

    @property
    def advice(self) -> list[str]:
        return [
            f"The picture in `{end}` does not show the same scene as the clip's {end} frame, so it was not used."
            for end in self.unmatched
        ]

    @property
    def join_advice(self) -> list[str]:
        """In place of `advice`, where `first` was the end of the clip before."""
        unmatched = "first" in self.unmatched
        return ["The two clips show different scenes where they meet, so they were joined as a cut."] * unmatched


def check_removal(remove: str) -> None:
    if remove not in REMOVALS:
        raise InputError(f"remove must be {DRIFT!r} or {FLICKER!r}, not {remove!r}.")


def fix_clip_drift(
    image: Tensor,
    first: Tensor | None = None,
    last: Tensor | None = None,
    remove: str = DRIFT,
    *,
    progress: Progress | None = None,
) -> Drift:
    """The drift of the frames, which may be small copies. Its `curves` hold each shot to its opening colour.

    The clip's start is matched to the last picture in `first`, and its end to the first picture in `last`.
    """
    image = checked_image(image)

    def chunks() -> Iterator[Tensor]:
        for start in range(0, len(image), WINDOW):
            if progress:
                progress(start, len(image))
            yield image[start : start + WINDOW]

    return find_drift(chunks(), first, last, remove)


@torch.no_grad()
@full_precision()
def find_drift(chunks: Iterable[Tensor], first: Tensor | None, last: Tensor | None, remove: str) -> Drift:
    """`fix_clip_drift` for frames that come a few at a time."""
    check_removal(remove)
    pictures = {
        "first": None if first is None else checked_image(first)[-1:],
        "last": None if last is None else checked_image(last)[:1],
    }
    ends: dict[str, Tensor] = {}

    def noting_ends() -> Iterator[Tensor]:
        for small in map(thumbnails, chunks):
            ends.setdefault("first", small[:1])
            ends["last"] = small[-1:]
            yield small

    tracked = track(noting_ends())
    pins = {end: _pin(ends[end], picture) for end, picture in pictures.items() if picture is not None}
    shots, corrections = shots_of(tracked.cut), torch.zeros_like(tracked.change)
    for shot in shots:
        start, end = pins.get("first") if shot is shots[0] else None, pins.get("last") if shot is shots[-1] else None
        corrections[shot] = _correct_shot(tracked.take(shot), start, end, remove)
    starts = shot_starts(tracked.cut, tracked.colours)
    unmatched = [end for end, pin in pins.items() if pin is None]
    return Drift(corrections, _size(corrections, tracked.colours), starts, unmatched, channels_last(ends["last"]))


def _correct_shot(shot: Track, start: Tensor | None, end: Tensor | None, remove: str) -> Tensor:
    """Each frame's correction. `start` and `end` are those that the first and last frame must have."""
    frames = len(shot.cut)
    path, deliberate, flash = shot.change.cumsum(0), deliberate_steps(shot), flashes(shot)
    calm = median_filtered(path)
    changing = deliberate & F.pad(
        deliberate[1:], (0, 1), value=True
    )  # within a fade, flicker cannot be told from the errors of the fit
    flicker = (path - calm) * ~(flash | changing)[:, None]
    drift = _accumulated(calm.diff(dim=0, prepend=calm[:1]) * ~deliberate[:, None], shot.turnover) + flicker
    # A correction that is held through a fade must fade with it, or it would tint the black.
    contrast = (median_filtered(shot.contrast.cumsum(0)).diff(prepend=torch.zeros(1)) * deliberate).cumsum(0)
    visible = linear_step((contrast - contrast.max()).exp(), 0.02, 0.6)[:, None]
    correction = _low_pass(drift) - drift if remove == FLICKER else -drift
    misses = [pin - correction[frame] for pin, frame in ((start, 0), (end, -1)) if pin is not None]
    if misses:
        correction = correction + torch.lerp(misses[0], misses[-1], torch.linspace(0, 1, frames)[:, None])
    correction = correction * visible
    return correction * linear_step(_size(correction, shot.colours).max(), *UNSEEN)


def _accumulated(steps: Tensor, turnover: Tensor) -> Tensor:
    """Their running sum. It decays in a long camera move, where errors grow and the start is far out of view."""
    travelled = (turnover.cumsum(0) - MEMORY[0]).relu()
    if not travelled.any():
        return steps.cumsum(0)
    kept = (-travelled.diff(prepend=travelled[:1]) / MEMORY[1]).exp().tolist()
    sums, total = steps.numpy().copy(), 0
    for frame, share in enumerate(kept):
        total = sums[frame] = total * share + sums[frame]
    return torch.from_numpy(sums)


def _low_pass(path: Tensor) -> Tensor:
    """Local linear regression with Gaussian weights, which follows a steady trend right to the ends."""
    away = torch.arange(-3 * FLICKER_SIGMA, 3 * FLICKER_SIGMA + 1)
    kernels = ((-(away / FLICKER_SIGMA).square() / 2).exp() * torch.stack([away**0, away, away**2]))[:, None]
    moments = F.conv1d(F.pad(path, (1, 0), value=1).T[:, None], kernels, padding="same")
    (count, mean, square), sums = moments[0], moments[1:]
    square = square + 1e-3
    return torch.div(square * sums[:, 0] - mean * sums[:, 1], count * square - mean * mean).T


def _pin(frame: Tensor, picture: Tensor) -> Tensor | None:
    """The correction that gives the thumbnail the picture's colours, or None if they show different things."""
    crops = dict.fromkeys(itertools.chain(*(((crop, 1.0), (1.0, crop)) for crop in ANCHOR_CROPS)))
    grid = sampling_grid(F.pad(torch.tensor(list(crops)).diag_embed(), (0, 1)), (4 * SIDE, 4 * SIDE))
    whole = channels_first(resize(picture, 4 * SIDE, 4 * SIDE)[..., :3].cpu())
    views = Thumbnails.of(thumbnails(channels_last(warp(whole, grid)[0])))
    own = Thumbnails.of(frame.expand(len(crops), -1, -1, -1))
    matches = match(own, views, refine_flow(own, views, find_flow(own, views)))
    best = int((matches.trust.mean((1, 2)) * matches.related).argmax())
    return colour_change.estimate(matches)[0].change[best] if matches.related[best] else None


def _size(corrections: Tensor, colours: Tensor) -> Tensor:
    return colour_change.effect(corrections, colour_change.velocities(colours)).abs().mean((1, 2))
