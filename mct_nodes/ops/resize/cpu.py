"""The area resize in numba, at the speed of reading the picture once."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from .._numba.dtypes import ONE, ZERO, Array, accepts, as_array, clamp, clamp01, decode, weigh
from .._numba.jit import helper, kernel
from .._numba.parallel import run_on_threads, task_pixels
from .._numba.simd import LANES, add, divide, load, splat, store
from .._numba.strides import flat_rows
from .windows import windows

__all__ = ["accepts", "run"]


def run(image: Tensor, weights: Tensor | None, out: Tensor, visible_only: bool = False) -> None:
    frames, height, width, channels = image.shape
    source, result = as_array(image), as_array(out).reshape(frames, out.shape[1], -1)
    tops, bottoms = windows(height, out.shape[1])
    columns = windows(width, out.shape[2])
    group = max(1, task_pixels(frames * height * width) * len(tops) // (height * width))

    def average_bands(bands: Iterator[tuple[int, slice]]) -> None:
        scratch = tuple(np.ones(pixels * channels + LANES, np.float32) for pixels in (width, width, out.shape[2]))
        lowest = np.ones_like(scratch[0]) if visible_only else None
        for frame, band in bands:
            top, bottom = tops[band][0], bottoms[band][-1]
            mask = None if weights is None else np.ascontiguousarray(as_array(weights)[frame, top:bottom])
            edges = tops[band] - top, bottoms[band] - top, *columns
            _average_band(flat_rows(source[frame, top:bottom]), mask, edges, scratch, lowest, result[frame, band])

    firsts = range(0, len(tops), group)
    run_on_threads(average_bands, [(frame, slice(first, first + group)) for frame in range(frames) for first in firsts])


@kernel
def _average_band(
    rows: Array,
    mask: Array | None,  # numba does not compile a branch that a None rules out
    edges: tuple[Array, ...],
    scratch: tuple[Array, ...],
    lowest: Array | None,  # of each sample in a window's rows, which shows the columns that hold hidden pixels
    out: Array,
) -> None:
    tops, bottoms, lefts, rights = edges
    amounts, sums, means = scratch
    channels, count = out.shape[1] // len(lefts), len(sums) - LANES
    for y in range(len(out)):
        for i in range(count):
            sums[i] = ZERO
        top = tops[y]
        if mask is None and lowest is None:
            top = _add_rows_in_threes(rows, top, bottoms[y], count, sums)
        for source_row in range(top, bottoms[y]):
            row = rows[source_row]
            if mask is not None:
                weigh(mask[source_row], ONE, channels, amounts)
            if lowest is not None:
                for i in range(count):
                    value = clamp01(decode(row[i]))
                    sums[i] += value * amounts[i]
                    lowest[i] = clamp(value, ZERO, lowest[i])
            elif mask is not None:
                for i in range(count):
                    sums[i] += clamp01(decode(row[i])) * amounts[i]
            else:
                for i in range(count):
                    sums[i] += clamp01(decode(row[i]))
        for x in range(len(lefts)):
            area = visible = (bottoms[y] - tops[y]) * (rights[x] - lefts[x])
            if lowest is not None:
                for column in range(lefts[x], rights[x]):
                    if lowest[4 * column + 3] == ZERO:
                        visible -= _leave_out_hidden(rows, mask, tops[y], bottoms[y], column, sums)
            total = load(sums, lefts[x] * channels)
            for column in range(lefts[x] + 1, rights[x]):
                total = add(total, load(sums, column * channels))
            store(means, x * channels, divide(total, splat(np.float32(max(visible, 1)))))
            if visible < area:
                means[4 * x + 3] *= np.float32(visible / area)
        for i in range(out.shape[1]):
            out[y, i] = means[i]
        if lowest is not None:
            for i in range(count):
                lowest[i] = ONE


@helper
def _add_rows_in_threes(rows: Array, top: int, bottom: int, count: int, sums: Array) -> int:
    """Returns the first row left over. Three streams keep more reads in flight than one, and add in the same order."""
    while top + 3 <= bottom:
        first, second, third = rows[top], rows[top + 1], rows[top + 2]
        for i in range(count):
            sums[i] = sums[i] + clamp01(decode(first[i])) + clamp01(decode(second[i])) + clamp01(decode(third[i]))
        top += 3
    return top


@helper
def _leave_out_hidden(rows: Array, mask: Array | None, top: int, bottom: int, x: int, sums: Array) -> int:
    """Sums the RGB of one column again from its visible pixels, and returns how many are hidden."""
    hidden = bottom - top
    sums[4 * x] = sums[4 * x + 1] = sums[4 * x + 2] = ZERO
    for y in range(top, bottom if sums[4 * x + 3] > ZERO else top):
        if decode(rows[y, 4 * x + 3]) > ZERO:
            hidden -= 1
            weight = ONE if mask is None else clamp01(decode(mask[y, x]))
            for i in range(4 * x, 4 * x + 3):
                sums[i] += clamp01(decode(rows[y, i])) * weight
    return hidden
