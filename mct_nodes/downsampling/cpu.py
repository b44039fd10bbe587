"""The area resize in numba, at the speed of reading the picture once."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from ..native.compiling import kernel
from ..native.samples import ZERO, Array, accepts, as_array, decode, flat_rows, unit
from ..native.threads import share_out, task_pixels
from .windows import windows

__all__ = ["accepts", "run"]


def run(image: Tensor, out: Tensor) -> None:
    frames, height, width, channels = image.shape
    source, result = as_array(image), as_array(out)
    tops, bottoms = windows(height, out.shape[1])
    lefts, rights = windows(width, out.shape[2])
    group = max(1, task_pixels(frames * height * width) * len(tops) // (height * width))

    def average_bands(bands: Iterator[tuple[int, slice]]) -> None:
        sums = np.empty(width * channels, np.float32)
        for frame, band in bands:
            top, bottom = tops[band][0], bottoms[band][-1]
            rows = flat_rows(source[frame, top:bottom])
            _average_band(rows, tops[band] - top, bottoms[band] - top, lefts, rights, sums, result[frame, band])

    firsts = range(0, len(tops), group)
    share_out(average_bands, [(frame, slice(first, first + group)) for frame in range(frames) for first in firsts])


@kernel
def _average_band(
    rows: Array, tops: Array, bottoms: Array, lefts: Array, rights: Array, sums: Array, out: Array
) -> None:
    channels = out.shape[2]
    for y in range(len(tops)):
        for i in range(len(sums)):
            sums[i] = ZERO
        for source_row in range(tops[y], bottoms[y]):
            row = rows[source_row]
            for i in range(len(sums)):
                sums[i] += unit(decode(row[i]))
        for x in range(len(lefts)):
            area = np.float32((bottoms[y] - tops[y]) * (rights[x] - lefts[x]))
            for channel in range(channels):
                total = ZERO
                for source_column in range(lefts[x], rights[x]):
                    total += sums[np.uintp(source_column * channels + channel)]
                out[y, x, channel] = total / area
