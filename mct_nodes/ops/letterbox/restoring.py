"""Puts the bars back into graded frames, to the exact row."""

import itertools
import math

import numpy as np
from torch import Tensor

from ...utils.tensors import to_float
from .detection import FLAT, LEVEL, Array, deviation, visible_rgb

SLACK = 1.5 / 256  # how far an edge may lie from where the small copy showed it, as a fraction of the side
SAMPLES_ACROSS, BAR_ROWS_SAMPLED = 48, 8
MAX_NOISE = 3 * FLAT  # at full size, where grain is not averaged out
MIN_STEP = LEVEL / 2


def restore_bars(image: Tensor, graded: Tensor, bars: Tensor) -> None:
    """`bars` is [frames, 4], as in Curves. A frame that does not have them is left as it was graded."""
    start = 0
    for (top, bottom, left, right), same in itertools.groupby(bars.tolist()):
        frames = slice(start, start + len(list(same)))
        start = frames.stop
        _restore_rows(image[frames], graded[frames], top, bottom, (left, right))
        _restore_rows(image[frames].transpose(1, 2), graded[frames].transpose(1, 2), left, right, (top, bottom))


def _restore_rows(image: Tensor, graded: Tensor, top: float, bottom: float, beside: tuple[float, float]) -> None:
    if not (top and bottom):
        return
    _, height, width, _ = image.shape
    first, last = int(beside[0] * width), width - int(beside[1] * width)
    samples = image.detach()[:, :, first : last : max((last - first) // SAMPLES_ACROSS, 1)]
    (upper, top_rows), (lower, bottom_rows) = _edge(samples, top, False), _edge(samples, bottom, True)
    for frame in np.flatnonzero(upper & lower).tolist():
        for rows in (slice(top_rows), slice(height - bottom_rows, height)):
            graded[frame, rows] = image[frame, rows]


def _edge(samples: Tensor, depth: float, from_end: bool) -> tuple[np.ndarray, int]:
    """Which frames have a bar there, and its depth in rows: where those frames together step the most."""
    height = samples.shape[1]
    slack, expected = math.ceil(SLACK * height), round(depth * height)
    near = slice(max(expected - slack - 1, 0), min(expected + slack + 1, height))
    within = slice(0, near.start + 1, max(near.start // BAR_ROWS_SAMPLED, 1))
    inside, around = (_colours(samples, rows, from_end) for rows in (within, near))
    bar = np.median(inside[:, :1], 2, keepdims=True)
    present = np.median(deviation(inside, bar).mean(2), 1) <= MAX_NOISE
    steps = np.diff(deviation(around, bar)[present].mean(2).sum(0))
    visible = len(steps) and steps.max() > MIN_STEP
    return present, near.start + 1 + int(steps.argmax()) if visible else expected


def _colours(samples: Tensor, rows: slice, from_end: bool) -> Array:
    """Those rows, counted from the first or from the last."""
    chosen = range(samples.shape[1])[:: -1 if from_end else 1][rows]
    ascending = samples[:, min(chosen) : max(chosen) + 1 : abs(chosen.step)]
    colours = visible_rgb(to_float(ascending).cpu().numpy())
    return colours[:, ::-1] if from_end else colours
