"""Reads and writes float32, float16, uint8 and uint16 pictures from numba."""

import functools
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from .jit import helper

Array = NDArray[Any]
ZERO, ONE = np.float32(0), np.float32(1)
_FLOAT = ir.FloatType()
_HALF_ROUND_TRIP = """
define half @round_trip(half %x) {
  %wide = fpext half %x to float
  %more = fmul float %wide, 3.0
  %less = fadd float %more, 1.0
  %narrow = fptrunc float %less to half
  ret half %narrow
}"""
_HALF_ROUTINES = ("extendhfsf2", "truncsfhf2", "gnu_h2f", "gnu_f2h")


@functools.cache
def _converts_halves() -> bool:
    """Whether numba's target has instructions for it. If not, LLVM calls unlinked routines and crashes."""
    triple, processor, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=processor, features=features)
    with global_compiler_lock:
        code = machine.emit_assembly(binding.parse_assembly(_HALF_ROUND_TRIP))
    return not any(routine in code for routine in _HALF_ROUTINES)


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
def clamp01(value: np.float32) -> Any:
    return clamp(value, ZERO, ONE)


@helper
def weigh(mask: Array, strength: np.float32, channels: int, amounts: Array) -> None:
    """The mask's value for each RGB sample, times the strength, and 1 for each alpha."""
    if channels == 3:  # a constant stride lets each loop vectorise
        for x in range(len(mask)):
            amounts[3 * x] = amounts[3 * x + 1] = amounts[3 * x + 2] = strength * clamp01(decode(mask[x]))
    else:
        for x in range(len(mask)):
            amounts[4 * x] = amounts[4 * x + 1] = amounts[4 * x + 2] = strength * clamp01(decode(mask[x]))
            amounts[4 * x + 3] = ONE
