"""Finds where a level, such as a shot's brightness, makes a step or a ramp."""

from collections.abc import Iterator

import torch
from torch import Tensor

MEDIAN_FRAMES = 5
TURN = 0.08  # a log level must come back this far for a ramp to have ended
SLOWEST_PART = 0.4  # a ramp ends where its rate falls below this share of its mean rate


def median_filtered(values: Tensor) -> Tensor:
    """Along the first axis. It removes flicker, and leaves steps and ramps as they are."""
    reach = MEDIAN_FRAMES // 2
    frames = torch.arange(-reach, len(values) + reach).clamp(0, len(values) - 1)
    return values[frames].unfold(0, MEDIAN_FRAMES, 1).median(-1).values


def find_ramps(levels: Tensor) -> Iterator[tuple[int, int]]:
    """The first and last frame of each rise or fall of the log levels, without the slow change around it."""
    for start, end in _legs(levels.tolist()):
        leg = levels[start : end + 1]
        rising = (leg - leg.max()).exp() * (leg[-1] - leg[0]).sign()  # a fade is straight in the level, not in its log
        first, last = 0, end - start
        for _ in range(3):  # the maximum subarray of the steps, less a share of their mean
            excess = rising - torch.arange(len(leg)) * (SLOWEST_PART * (rising[last] - rising[first]) / (last - first))
            lowest = excess.cummin(0)
            last = int((excess - lowest.values).argmax())
            first = int(lowest.indices[last])
        yield start + first, start + last


def _legs(levels: list[float]) -> Iterator[tuple[int, int]]:
    """From each turning point to the next, by the zigzag method."""
    low = high = direction = 0
    for frame, level in enumerate(levels):
        low = frame if direction <= 0 and level < levels[low] else low
        high = frame if direction >= 0 and level > levels[high] else high
        if direction <= 0 and level > levels[low] + TURN:
            if direction:
                yield high, low
            high, direction = frame, 1
        elif direction >= 0 and level < levels[high] - TURN:
            if direction:
                yield low, high
            low, direction = frame, -1
    if direction:
        yield (low, high) if direction > 0 else (high, low)
