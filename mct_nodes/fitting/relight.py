"""Fit Curves: the curves that give a picture the light and colour of an edit of it."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curves import Curves, check_frame_mode
from ..errors import InputError
from ..ops.filters import local_contrast, size_of
from ..ops.masks import checked_mask, require_selection
from ..ops.registration import correlation, find_shift, sampling_grid
from ..ops.resize import resize
from ..ops.thumbnail import with_thumbnail
from ..temporal import smooth_curves
from ..utils.batching import Progress, frame_count, item_for, items_for
from ..utils.precision import full_precision
from ..utils.tensors import channels_first, checked_image
from .least_squares import OVERALL_SAMPLES, overall_curves, through_table
from .preprocess import full_size_masks, shape_of
from .relight_frame import CLIP, DEFAULT_LOCALITY, STILL, Evidence, fit_frame, gather_evidence, judged

MIN_CLIP_FRAMES = 9
CLIP_SIDE = 64  # of the copies that a batch is judged by
FOLLOWS = 0.4  # a correlation between neighbouring frames
KEY_INTERVAL = 3  # odd, so that flicker from frame to frame averages out
SUDDEN = 0.04  # a mean change from one frame to the next


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit_curves` found. It unpacks as (curves, missed, unrelated)."""

    curves: Curves
    kept: float  # the share of the edit that the curves make, from 0 to 1
    unrelated: list[int]  # the frames whose two pictures do not show the same thing
    _maps: list[Tensor]
    _source: Tensor

    def __iter__(self) -> Iterator[Any]:
        return iter((self.curves, self.missed, self.unrelated))

    @cached_property
    @full_precision()
    def missed(self) -> Tensor:
        """[frames, height, width] like the source: 1 where the curves do not give the target. Made when first read."""
        return full_size_masks(self._maps, self._source)

    @property
    def summary(self) -> str:
        missed = sum(float(each.mean()) for each in self._maps) / len(self._maps)
        return f"The curves keep {self.kept:.0%} of the edit, and {missed:.0%} of the picture is marked as missed."

    @property
    def advice(self) -> str | None:
        if not self.unrelated:
            return None
        some = f" in {len(self.unrelated)} of {len(self._maps)} frames" if len(self._maps) > 1 else ""
        return f"The source and the target are not the same picture{some}, so no light was taken from the target there."


@torch.no_grad()
@full_precision()
def fit_curves(
    source: Tensor,
    target: Tensor,
    locality: float = DEFAULT_LOCALITY,
    mask: Tensor | None = None,
    invert_mask: bool = False,
    frames: str = "auto",
    *,
    progress: Progress | None = None,
) -> Fit:
    """Curves that give the source the target's light and colour, judged where the mask is white.

    The two may differ in size and framing. `locality` goes from 0, one grade for the picture, to 1, very local light.
    """
    source, target = checked_image(source), checked_image(target)
    masks = None if mask is None else checked_mask(mask)
    check_frame_mode(frames)
    check_locality(locality)
    if masks is not None:
        require_selection(masks, invert_mask, "fit")
    count = frame_count(source, target, masks)
    small = [resize(each[:count], CLIP_SIDE, CLIP_SIDE).cpu() for each in (source, target) if len(source) > 1]
    is_clip = frames != "separate" and len(source) >= MIN_CLIP_FRAMES and _is_clip(small[0])
    effort = CLIP if is_clip else STILL
    keys = _key_frames(*small) if is_clip else list(range(count))

    found, fits, unrelated_keys = list[Evidence](), [], set()
    for frame in keys:
        if progress:
            progress(frame, count)
        before, after = (batch[item_for(frame, len(batch))] for batch in (source, target))
        selection = None if masks is None else masks[item_for(frame, len(masks))]
        evidence = gather_evidence(before, after, selection, invert_mask, effort)
        if evidence.unrelated:
            unrelated_keys.add(frame)
        if frames == "locked":
            found.append(evidence)
        else:
            fits.append(fit_frame(evidence, locality, effort, shape_of(source)))
    if progress:
        progress(count, count)

    last_keys = [bisect.bisect(keys, frame) - 1 for frame in range(count)]
    if frames == "locked":
        curves = _one_grade(found)
        verdicts = [judged(each, through_table(each.pair.source, curves.knots.view(-1, 3))) for each in found]
    else:
        knots = fits[0].knots if count == 1 else torch.cat([fits[key].knots for key in last_keys])
        curves, verdicts = Curves(knots), [(fit.missed, fit.kept) for fit in fits]
    if frames == "auto" and small:
        unreliable = sorted(set(range(count)) - set(keys) | unrelated_keys)
        curves = smooth_curves(curves, small[0], target=small[1], unreliable=unreliable, progress=progress)
    # Between two key frames, a redrawn thing may be where it is in either.
    maps = [
        verdicts[key][0] if keys[key] == frame else torch.maximum(verdicts[key][0], verdicts[key + 1][0])
        for frame, key in enumerate(last_keys)
    ]
    curves = with_thumbnail(replace(curves.to(source.device), fitted_to=shape_of(source)), source)
    unrelated = [frame for frame, key in enumerate(last_keys) if keys[key] in unrelated_keys]
    return Fit(curves, sum(verdicts[key][1] for key in last_keys) / count, unrelated, maps, source)


def check_locality(locality: float) -> None:
    if not 0 <= locality <= 1:
        raise InputError(f"Locality must be from 0 to 1, not {locality}.")


def _is_clip(small: Tensor) -> bool:
    """Whether most frames follow from the one before."""
    grey = channels_first(small[..., :3]).mean(1, keepdim=True)
    later = torch.linspace(1, len(small) - 1, MIN_CLIP_FRAMES - 1).round().long()
    before, after = local_contrast(grey[later - 1]), local_contrast(grey[later])
    return bool(correlation(after, before, sampling_grid(find_shift(after, before), size_of(grey))).median() > FOLLOWS)


def _key_frames(source: Tensor, target: Tensor) -> list[int]:
    """The frames of a clip that are fitted: a few apart, and on both sides of each sudden change."""
    count = len(source)
    pictures = torch.stack([each[items_for(slice(0, count), len(each)), ..., :3] for each in (source, target)], 1)
    blocks = F.avg_pool2d(channels_first(pictures.flatten(0, 1)), CLIP_SIDE // 8).reshape(count, 2, -1)
    steps = blocks.diff(dim=0).abs().mean(2).amax(1).tolist()
    keys = [0]
    for frame in range(1, count):
        if frame - keys[-1] >= KEY_INTERVAL or frame == count - 1 or max(steps[frame - 1 : frame + 1]) > SUDDEN:
            keys.append(frame)
    return keys


def _one_grade(frames: list[Evidence]) -> Curves:
    """Fitted to equally many pixels from each frame that has any to trust."""
    each, chosen = max(OVERALL_SAMPLES // len(frames), 64), []
    for source, target, _, weights, _ in (frame.pair for frame in frames if frame.pair.weights.any()):
        places = torch.multinomial(weights.flatten(), each, True, generator=torch.Generator().manual_seed(0))
        chosen.append(torch.cat([source, target]).flatten(1)[:, places])
    if not chosen:
        return Curves.identity()
    colours, wanted = torch.cat(chosen, 1).split(3)
    return overall_curves(colours, wanted, torch.ones_like(colours[:1]))
