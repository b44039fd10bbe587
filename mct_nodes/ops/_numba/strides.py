"""Brings a picture's samples side by side, however they lie in memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided

from .dtypes import Array
from .jit import kernel
from .simd import address


def flat_rows(band: Array) -> Array:
    """[rows, width, channels] as contiguous [rows, width * channels or more], copied only if it has to be."""
    rows, width, channels = band.shape
    strides = row_stride, pixel_stride, channel_stride = tuple(stride // band.itemsize for stride in band.strides)
    if band.flags.c_contiguous:
        return band.reshape(rows, -1)
    if pixel_stride == channels and channel_stride == 1 and row_stride >= width * channels:  # a crop
        return as_strided(band, (rows, row_stride), (band.strides[0], band.itemsize))
    out = np.empty((rows, width * channels), band.dtype)
    span = 1 + sum((length - 1) * stride for length, stride in zip(band.shape, strides, strict=True))
    _gather(as_strided(band, (span,), (band.itemsize,)), strides, channels, out)
    return out


@kernel
def _gather(memory: Array, strides: tuple[int, int, int], channels: int, out: Array) -> None:
    # numpy's copy is several times slower, since its inner loop is three samples long.
    row_stride, pixel_stride, channel_stride = strides
    for y in range(len(out)):
        red, row = memory[y * row_stride :], out[y]
        if channels == 3 and pixel_stride == 1:  # planes, or grey. Constant strides let this vectorise.
            green, blue = red[channel_stride:], red[2 * channel_stride :]
            for x in range(len(row) // 3):
                row[3 * x], row[3 * x + 1], row[3 * x + 2] = red[x], green[x], blue[x]
        elif channels == 3 and channel_stride == 1 and pixel_stride > 3:
            last = len(row) // 3 - 1
            for x in range(last):  # the next pixel overwrites the sample too many
                _copy(row, 3 * x, red, x * pixel_stride, 4)
            _copy(row, 3 * last, red, last * pixel_stride, 3)
        else:
            for channel in range(channels):
                for x in range(len(row) // channels):
                    row[np.uintp(x * channels + channel)] = red[np.uintp(x * pixel_stride + channel * channel_stride)]


@intrinsic
def _copy(_: Any, out: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """out[to : to + count] = source[start : start + count], unchecked, in one move."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        there, here = (address(context, builder, signature.args[at:], arguments[at:], ir.IntType(8)) for at in (0, 2))
        cgutils.raw_memcpy(builder, there, here, arguments[4], out.dtype.bitwidth // 8)

    return types.none(out, types.intp, source, types.intp, types.intp), generate
