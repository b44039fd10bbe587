"""The area resize in numba, at the speed of reading the picture once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from ..native.compiling import kernel
from ..native.samples import NOTHING, ONE, ZERO, Array, accepts, as_array, as_strided, decode, read_row, unit, weigh
from ..native.threads import share_out, task_pixels
from ..native.vectors import LANES, add, divide, load, spread, store
from .windows import windows

__all__ = ["accepts", "run"]


def run(image: Tensor, weights: Tensor | None, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    source, result = as_strided(image), as_array(out).reshape(frames, out.shape[1], -1)
    masks = None if weights is None else as_array(weights.contiguous()).reshape(frames, -1)
    edges = *windows(height, out.shape[1]), *windows(width, out.shape[2])
    group = max(1, task_pixels(frames * height * width) * out.shape[1] // (height * width))

    def average_bands(bands: Iterator[tuple[int, int]]) -> None:
        spare = np.empty(width * channels, source[0].dtype)
        scratch = [np.zeros(length + LANES, np.float32) for length in (len(spare), len(spare), result.shape[2])]
        for frame, first in bands:
            rows = source, frame, first, spare
            mask = NOTHING if masks is None else masks[frame]
            _average_band(rows, mask, edges, tuple(scratch), result[frame, first : first + group])

    share_out(average_bands, [(frame, first) for frame in range(frames) for first in range(0, out.shape[1], group)])


@kernel
def _average_band(
    rows: tuple[Any, int, int, Array], mask: Array, edges: tuple[Array, ...], scratch: tuple[Array, ...], out: Array
) -> None:
    tops, bottoms, lefts, rights = edges
    source, frame, first, spare = rows
    amounts, sums, means = scratch
    channels = out.shape[1] // len(lefts)
    width = len(spare) // channels
    for y in range(len(out)):
        top, bottom = tops[first + y], bottoms[first + y]
        for i in range(len(spare)):
            sums[i] = ZERO
        for source_row in range(top, bottom):
            row = read_row(source, frame, source_row, channels, spare)
            if len(mask):
                weigh(mask[source_row * width : (source_row + 1) * width], ONE, channels, amounts)
                for i in range(len(row)):
                    sums[i] += unit(decode(row[i])) * amounts[i]
            else:
                for i in range(len(row)):
                    sums[i] += unit(decode(row[i]))
        for x in range(len(lefts)):
            total = load(sums, lefts[x] * channels)
            for column in range(lefts[x] + 1, rights[x]):
                total = add(total, load(sums, column * channels))
            store(means, x * channels, divide(total, spread(np.float32((bottom - top) * (rights[x] - lefts[x])))))
        for i in range(out.shape[1]):
            out[y, i] = means[i]
