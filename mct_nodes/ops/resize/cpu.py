"""The area resize in numba, at the speed of reading the picture once."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from .._numba.dtypes import ONE, ZERO, Array, accepts, as_array, clamp01, decode, weigh
from .._numba.jit import helper, kernel
from .._numba.parallel import share_out, task_pixels
from .._numba.simd import LANES, add, divide, load, spread, store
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
        scratch = tuple(np.zeros(pixels * channels + LANES, np.float32) for pixels in (width, width, out.shape[2]))
        counts = np.zeros(width, np.float32) if visible_only else None
        for frame, band in bands:
            top, bottom = tops[band][0], bottoms[band][-1]
            mask = None if weights is None else np.ascontiguousarray(as_array(weights)[frame, top:bottom])
            edges = tops[band] - top, bottoms[band] - top, *columns
            _average_band(flat_rows(source[frame, top:bottom]), mask, edges, scratch, counts, result[frame, band])

    firsts = range(0, len(tops), group)
    share_out(average_bands, [(frame, slice(first, first + group)) for frame in range(frames) for first in firsts])


@kernel
def _average_band(
    rows: Array,
    mask: Array | None,
    edges: tuple[Array, ...],
    scratch: tuple[Array, ...],
    counts: Array | None,
    out: Array,
) -> None:
    tops, bottoms, lefts, rights = edges
    amounts, sums, means = scratch
    channels, count = out.shape[1] // len(lefts), len(sums) - LANES
    for y in range(len(out)):
        for i in range(count):
            sums[i] = ZERO
        if counts is not None:  # numba does not compile a branch that a None rules out
            for x in range(len(counts)):
                counts[x] = ZERO
        for source_row in range(tops[y], bottoms[y]):
            row = rows[source_row]
            if mask is not None:
                weigh(mask[source_row], ONE, channels, amounts)
                if counts is not None:
                    _leave_out_hidden(row, amounts, counts)
                for i in range(count):
                    sums[i] += clamp01(decode(row[i])) * amounts[i]
            elif counts is not None:
                _add_visible(row, sums, counts)
            else:
                for i in range(count):
                    sums[i] += clamp01(decode(row[i]))
        for x in range(len(lefts)):
            total = load(sums, lefts[x] * channels)
            for column in range(lefts[x] + 1, rights[x]):
                total = add(total, load(sums, column * channels))
            area = np.float32((bottoms[y] - tops[y]) * (rights[x] - lefts[x]))
            store(means, x * channels, divide(total, spread(area)))
            if counts is not None:
                visible, alpha = ZERO, means[4 * x + 3]
                for column in range(lefts[x], rights[x]):
                    visible += counts[column]
                store(means, 4 * x, divide(total, spread(max(visible, ONE))))
                means[4 * x + 3] = alpha
        for i in range(out.shape[1]):
            out[y, i] = means[i]


@helper
def _add_visible(row: Array, sums: Array, counts: Array) -> None:
    for x in range(len(counts)):
        visible = ONE if decode(row[4 * x + 3]) > ZERO else ZERO
        counts[x] += visible
        for i in range(4 * x, 4 * x + 4):
            sums[i] += clamp01(decode(row[i])) * visible


@helper
def _leave_out_hidden(row: Array, amounts: Array, counts: Array) -> None:
    for x in range(len(counts)):
        visible = ONE if decode(row[4 * x + 3]) > ZERO else ZERO
        counts[x] += visible
        for i in range(4 * x, 4 * x + 3):
            amounts[i] *= visible
