"""Finds bars in one small frame.

A pair of bars is flat, neutral and of one colour, and ends in a straight, abrupt edge along most of the frame. The
ground of a logo or a low-key photo has no such edge.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...utils.colour import LUMA
from .geometry import Bars

Array = NDArray[np.float32]
LEVEL = 1 / 255
FLAT = 2 * LEVEL  # mean deviation of a bar's row from the bar's colour
RINGING = 0.1  # more is allowed near an edge, as a fraction of its step, for JPEG's sake
MAX_CHROMA = 4 * LEVEL
MIN_STEP, STEP_RATIO = 2 * LEVEL, 4  # across an edge: the deviation after it, and that over the deviation before it
FADE_ROWS, MIN_ABRUPTNESS = 8, 0.45  # a step is at least this fraction of the deviation so many rows further in
# The fraction of a row that steps: at a clear edge, and at the one that mirrors it.
OPEN_EDGES = 0.6, 0.15
FRAME_EDGES = 0.9, 0.7  # with bars on all four sides, where a logo might stand instead
MAX_ASYMMETRY = 2  # rows
MIN_SIDE, MIN_PICTURE = 32, 0.2  # in pixels, and as a fraction of a side
MAX_GROUND = 0.5  # the fraction of a picture that may have the colour of its bars
END = 10  # subtitles do not reach the outer tenths of a row


class Evidence(NamedTuple):
    """The bars that a frame shows, and which of its rows and columns are flat enough to lie in bars."""

    bars: Bars
    flat_rows: NDArray[np.bool_]
    flat_columns: NDArray[np.bool_]

    def allows(self, bars: Bars) -> bool:
        """Whether the frame could have these bars, as a dark one may without showing their edges."""
        sides = self.flat_rows, self.flat_rows[::-1], self.flat_columns, self.flat_columns[::-1]
        return all(
            flat[0] and flat[max(int(depth * len(flat)) - MAX_ASYMMETRY, 0)]
            for depth, flat in zip(bars, sides, strict=True)
            if depth
        )


def visible_rgb(samples: Array) -> Array:
    """Clamped to 0..1, with NaN and transparent pixels as black."""
    colours: Array = np.fmin(np.fmax(samples[..., :3], 0), 1)
    return colours * (samples[..., 3:] > 0) if samples.shape[-1] == 4 else colours


def deviation(colours: Array, bar: Array) -> Array:
    """The absolute differences, weighted as in luma, since compression bleeds colour across an edge."""
    row = np.ascontiguousarray(np.broadcast_to(bar, (*bar.shape[:-2], *colours.shape[-2:])))  # for long inner loops
    weighted: Array = np.abs(colours - row) @ np.array(LUMA, np.float32)
    return weighted


def corners_match(corners: Array) -> NDArray[np.bool_]:
    """For [frames, 4, channels]: the quick test that nearly every picture without bars fails."""
    matching: NDArray[np.bool_] = np.ptp(visible_rgb(corners), (1, 2)) <= 2 * MAX_CHROMA
    return matching


def examine(frame: Array) -> Evidence:
    """For [height, width, channels] as `downsample` gives it, at about 256 px."""
    colours = frame[..., :3]
    bar = np.median(colours[[0, 0, -1, -1], [0, -1, 0, -1]], 0)
    away = deviation(colours, bar)
    neutral = np.ptp(bar) <= MAX_CHROMA
    flat_rows, flat_columns = ((away.mean(axis) <= FLAT) & neutral for axis in (1, 0))
    large = min(away.shape) >= MIN_SIDE
    return Evidence(_bars(away, flat_rows, flat_columns) if large else Bars(), flat_rows, flat_columns)


def _bars(away: Array, flat_rows: NDArray[np.bool_], flat_columns: NDArray[np.bool_]) -> Bars:
    across, down = (bool(flat[0] and flat[-1] and not flat.all()) for flat in (flat_rows, flat_columns))
    if across and down:
        rows, columns = (slice(flat.argmin(), len(flat) - flat[::-1].argmin()) for flat in (flat_rows, flat_columns))
        pairs = _pair(away[:, columns], *FRAME_EDGES), _pair(away[rows].T, *FRAME_EDGES)
        bars = Bars(*pairs[0], *pairs[1]) if all(map(any, pairs)) else Bars()
    elif across:
        bars = Bars(*_pair(away, *OPEN_EDGES))
    else:
        bars = Bars(0, 0, *_pair(away.T, *OPEN_EDGES)) if down else Bars()
    return bars if any(bars) and (away[bars.spans(*away.shape)] <= LEVEL).mean() <= MAX_GROUND else Bars()


def _pair(away: Array, clear: float, faint: float) -> tuple[float, float]:
    """The depths of bars at the first and last rows, or zeros."""
    if len(away[0]) < END:
        return 0, 0
    first, second = _Side(away), _Side(away[::-1])
    edges = [(one, other) for one in first.edges(clear) for other in second.edges(faint)]
    edges += [(one, other) for one in first.edges(faint) for other in second.edges(clear)]
    for one, other in sorted(set(edges), key=sum, reverse=True):
        mirrored, clean = abs(one - other) <= MAX_ASYMMETRY, first.clean(one) and second.clean(other)
        both_clear = min(first.coverage[one], second.coverage[other]) >= clear
        # Uneven bars, or subtitles in them, are believed only between two clear edges.
        if mirrored + clean + both_clear >= 2 and one + other <= (1 - MIN_PICTURE) * len(away):
            return first.depth(one) / len(away), second.depth(other) / len(away)
    return 0, 0


class _Side:
    """Candidate edges, counted in rows from one border. An edge's row and the next may be part bar, part picture."""

    def __init__(self, away: Array) -> None:
        end = away.shape[1] // END
        self._profile = away.mean(1)
        before, after = away[:-3], away[3:]
        stepping = ((after > MIN_STEP) & (after > STEP_RATIO * before)).mean(1)
        self.coverage = np.pad(stepping, (1, 2))
        self._ends = np.minimum(away[:, :end].mean(1), away[:, -end:].mean(1))

    def edges(self, coverage: float) -> list[int]:
        stepping = self.coverage[:-FADE_ROWS] >= coverage
        abrupt = self._profile[2 : 2 - FADE_ROWS] >= MIN_ABRUPTNESS * self._profile[FADE_ROWS:]
        return [row for row in np.flatnonzero(stepping & abrupt).tolist() if self._flat(self._ends, row)]

    def clean(self, row: int) -> bool:
        return self._flat(self._profile, row)

    def depth(self, row: int) -> float:
        """To a fraction of a row, from how much picture the rows at the edge hold."""
        filled = np.clip(self._profile[row - 1 : row + 1] / self._profile[row + 1 : row + 3].max(), 0, 1).sum()
        return max(row + 1 - float(filled), 0.5)

    def _flat(self, profile: Array, row: int) -> bool:
        return bool(profile[: max(row - 1, 1)].max() <= max(FLAT, RINGING * self._profile[row + 2]))
