"""Reads and writes float32, float16, uint8 and uint16 pictures from numba."""

import functools
import platform
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from .compiling import helper, inlined

Array = NDArray[Any]
ZERO, ONE = np.float32(0), np.float32(1)
NOTHING = np.empty(0, np.float32)
_FLOAT = ir.FloatType()


@functools.cache
def _converts_halves() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64") or bool(binding.get_host_cpu_features().get("f16c"))


def accepts(image: Tensor) -> bool:
    if image.dtype == torch.float16:
        return _converts_halves()
    return image.dtype in (torch.float32, torch.uint8, torch.uint16)


def as_array(image: Tensor) -> Array:
    """A view of the tensor. numba has no float16, so int16 carries those bits."""
    array = image.detach().numpy()
    return array.view(np.int16) if image.dtype == torch.float16 else array


@intrinsic
def decode(_: Any, sample: Any) -> Any:
    """A stored sample as float32, with white at 1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        if sample == types.float32:
            return value
        if sample == types.int16:
            return builder.fpext(builder.bitcast(value, ir.HalfType()), _FLOAT)
        return builder.fmul(builder.uitofp(value, _FLOAT), _FLOAT(1 / sample.maxval))

    return types.float32(sample), generate


@intrinsic
def encode(_: Any, number: Any, like: Any) -> Any:
    """A float32 as a sample of the same type as `like`. Integer samples need it within 0..1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, example = arguments
        if like == types.float32:
            return value
        if like == types.int16:
            return builder.bitcast(builder.fptrunc(value, ir.HalfType()), example.type)
        rounded = builder.fadd(builder.fmul(value, _FLOAT(like.maxval)), _FLOAT(0.5))
        return builder.trunc(builder.fptosi(rounded, ir.IntType(32)), example.type)

    return like(types.float32, like), generate


@intrinsic
def clamp(_: Any, value: Any, low: Any, high: Any) -> Any:
    """With NaN as `low`. Two instructions, where comparisons in Python compile to four."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _FLOAT])
        larger, smaller = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.f32") for name in ("maxnum", "minnum")
        )
        return builder.call(smaller, [builder.call(larger, arguments[:2]), arguments[2]])

    return types.float32(types.float32, types.float32, types.float32), generate


@helper
def unit(value: np.float32) -> Any:
    return clamp(value, ZERO, ONE)


def as_strided(image: Tensor) -> tuple[Array, tuple[int, ...]]:
    """The memory that [frames, height, width, channels] spans, and the strides: one numba type for every layout."""
    span = 1 + sum((length - 1) * stride for length, stride in zip(image.shape, image.stride(), strict=True))
    return as_array(image.detach().as_strided((span,), (1,))), image.stride()


@inlined
def read_row(image: tuple[Array, tuple[int, ...]], frame: int, y: int, channels: int, spare: Array) -> Array:
    """The row's samples side by side. They are copied into `spare`, which is as long, only if they lie apart."""
    memory, (frame_stride, row_stride, pixel_stride, channel_stride) = image
    red = memory[frame * frame_stride + y * row_stride :]
    if pixel_stride == channels and channel_stride == 1:
        return red[: len(spare)]
    planes = red, red[channel_stride:], red[2 * channel_stride :]
    # Constant strides let the usual cases vectorise.
    if channels == 3 and pixel_stride == 1:
        _interleave(planes, 1, spare)
    elif channels == 3 and pixel_stride == 4:
        _interleave(planes, 4, spare)
    else:
        for channel in range(channels):
            for x in range(len(spare) // channels):
                spare[np.uintp(x * channels + channel)] = red[np.uintp(x * pixel_stride + channel * channel_stride)]
    return spare


@helper
def _interleave(planes: tuple[Array, ...], step: int, spare: Array) -> None:
    for x in range(len(spare) // 3):
        spare[3 * x], spare[3 * x + 1], spare[3 * x + 2] = planes[0][step * x], planes[1][step * x], planes[2][step * x]


@helper
def weigh(mask: Array, strength: np.float32, channels: int, amounts: Array) -> None:
    """The mask's value for each sample, times the strength. Alpha gets 0."""
    if channels == 3:  # a constant stride lets each loop vectorise
        for x in range(len(mask)):
            amounts[3 * x] = amounts[3 * x + 1] = amounts[3 * x + 2] = strength * unit(mask[x])
    else:
        for x in range(len(mask)):
            amounts[4 * x] = amounts[4 * x + 1] = amounts[4 * x + 2] = strength * unit(mask[x])
            amounts[4 * x + 3] = ZERO
