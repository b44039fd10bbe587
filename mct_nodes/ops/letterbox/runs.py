"""Splits a batch into runs of frames with the same bars, so that they do not come and go within a clip."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ...utils.tensors import to_float
from ..resize import DEFAULT_SIZE, resize
from .detection import MAX_ASYMMETRY, Evidence, corners_match, examine
from .geometry import Bars

SAME_DEPTH = MAX_ASYMMETRY / DEFAULT_SIZE
MIN_WITNESSES, NEARBY = 3, 24  # bars are confirmed by so many frames, no more than so many frames away
MIN_CLIP = 8  # frames. In a shorter run, a frame with unconfirmed bars is taken for a separate picture.


class Run(NamedTuple):
    frames: slice
    bars: Bars


def find_bars(image: Tensor, separate: bool = False) -> list[Run]:
    """Runs that cover all the frames, which must be in main memory. If `separate`, no frame has a say in another's."""
    seen = _evidence(image.detach())
    bars = [Bars() if frame is None else frame.bars for frame in seen]
    if not separate and any(map(any, bars)):
        bars = _steadied(seen, bars)
    runs, start = [], 0
    for same, frames in itertools.groupby(bars):
        stop = start + len(list(frames))
        runs.append(Run(slice(start, stop), same))
        start = stop
    return runs


def _evidence(image: Tensor) -> list[Evidence | None]:
    _, height, width, _ = image.shape
    corners = to_float(image[:, :: max(height - 1, 1), :: max(width - 1, 1)]).flatten(1, 2)
    size = min(height, DEFAULT_SIZE), min(width, DEFAULT_SIZE)
    return [
        examine(resize(image[index : index + 1], *size, visible_only=True)[0].numpy()) if possible else None
        for index, possible in enumerate(corners_match(corners.numpy()))
    ]


def _steadied(seen: list[Evidence | None], own: list[Bars]) -> list[Bars]:
    """Confirmed bars spread over the frames around them that are too dark to tell. In a clip, others are dropped."""
    depths = np.array(own)

    def agreeing(index: int, frames: slice) -> NDArray[np.bool_]:
        same: NDArray[np.bool_] = np.abs(depths[frames] - depths[index]).max(1) <= SAME_DEPTH
        return same & depths[frames].any(1)

    def run_around(index: int, earliest: int) -> slice:
        def fits(other: int) -> bool:
            if agreeing(index, slice(other, other + 1))[0]:
                return True
            return not confirmed[other] and (frame := seen[other]) is not None and frame.allows(own[index])

        before = itertools.takewhile(fits, range(index - 1, earliest - 1, -1))
        after = itertools.takewhile(fits, range(index, len(own)))
        return slice(index - len(list(before)), index + len(list(after)))

    confirmed = [
        any(bars) and agreeing(index, slice(max(index - NEARBY, 0), index + NEARBY + 1)).sum() >= MIN_WITNESSES
        for index, bars in enumerate(own)
    ]
    result = list(own)
    for wanted in (False, True):
        settled = 0
        for index, bars in enumerate(own):
            if index >= settled and any(bars) and confirmed[index] == wanted:
                run = run_around(index, settled)
                length, settled = run.stop - run.start, run.stop
                if wanted:
                    result[run] = [Bars(*np.median(depths[run][agreeing(index, run)], 0).tolist())] * length
                elif length >= MIN_CLIP:
                    result[run] = [Bars()] * length
    return result
