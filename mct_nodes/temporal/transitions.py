"""How each frame of a batch follows from the one before: by a cut, or by some motion and some change of colour."""

from typing import NamedTuple

import torch
from torch import Tensor

from . import colour_change
from .flow import Matches, Thumbnails, camera_motion, find_flow, match, weighted_mean

PAIRS_AT_ONCE = 32
DARK = 0.1
FLAT = 0.01  # a standard deviation too small to measure a gain on


class Transitions(NamedTuple):
    """One row for each frame, about the step to it. The first frame's is a cut."""

    cut: Tensor
    motion: Tensor  # [frames, 3, 3]: where a place in this frame was in the last, from -1 to 1
    gain: Tensor  # [frames, 3]: with `offset`, takes a colour in this frame to what it was in the last
    offset: Tensor
    light: Tensor  # [frames, 3]: the mean change of colour of what both frames show, relative to their brightness
    unexplained: Tensor  # [frames]: the RMS of the global change that gain and offset miss
    difference: Tensor  # [frames]: the median size of the change, whatever its kind


def find_transitions(small: Tensor) -> Transitions:
    """From `thumbnails`."""
    none = torch.zeros(1, 3)
    cut = torch.ones(1, dtype=torch.bool)
    parts = [Transitions(cut, torch.eye(3)[None], none + 1, none, none, none[:, 0], none[:, 0])]
    for first in range(0, len(small) - 1, PAIRS_AT_ONCE):
        frames = Thumbnails.of(small[first : first + PAIRS_AT_ONCE + 1])
        before, after = frames.take(slice(-1)), frames.take(slice(1, None))
        placements = camera_motion(before, after)
        matches = match(before, after, find_flow(before, after, placements))
        motion = torch.cat([placements, torch.eye(3)[2].expand(len(placements), 1, 3)], 1)
        parts.append(Transitions(~matches.related, motion, *_change_of_light(matches)))
    return Transitions(*(torch.cat(fields) for fields in zip(*parts, strict=True)))


def _change_of_light(matches: Matches) -> tuple[Tensor, ...]:
    def mean(values: Tensor) -> Tensor:
        return weighted_mean(values, matches.trust)

    new = matches.after
    old = matches.before + colour_change.estimate(matches)[1]  # without what moved or changed locally
    old_std, new_std = ((mean((side - mean(side)).square()) + FLAT**2).sqrt() for side in (old, new))
    gain = old_std / new_std
    offset = mean(old) - gain * mean(new)
    unexplained = mean((new * gain + offset - old).square()).mean((1, 2)).sqrt()
    light = mean(new - old) / (mean(old + new).mean(1, keepdim=True) + DARK)
    sizes = (new - matches.before).abs().amax(1)
    difference = torch.where(matches.trust[:, 0] > 0, sizes, torch.nan).nanmedian(1).values.nan_to_num(0)
    return gain[..., 0], offset[..., 0], light[..., 0], unexplained, difference
