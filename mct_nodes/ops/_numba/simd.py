"""Eight floats at once, for numba. LLVM maps them onto whatever SIMD the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"{__name__}.float32x8")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _lanes(builder: Any, value: Any, picked: list[int], other: Any = None) -> Any:
    return builder.shuffle_vector(value, other or value, ir.Constant(ir.VectorType(_INT, len(picked)), picked))


def address(context: Any, builder: Any, kinds: Any, arguments: Any, pointee: Any) -> Any:
    """Of element `arguments[1]` in the contiguous array `arguments[0]`."""
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 8], unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = address(context, builder, signature.args, arguments, _VECTOR)
        # An opaque pointer needs the type, and numba before 0.61 cannot be told it.
        kind = {"typ": _VECTOR} if getattr(at.type, "is_opaque", False) else {}
        return builder.load(at, align=4, **kind)

    return vector(array, types.intp), generate


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lanes(builder, builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _INT(0)), [0] * LANES)

    return vector(types.float32), generate


def _lanewise(operation: str) -> Any:
    @intrinsic
    def apply(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, operation)(*arguments)

        return vector(vector, vector), generate

    return apply


add, subtract, multiply, divide = map(_lanewise, ("fadd", "fsub", "fmul", "fdiv"))


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v8f32"), arguments)

    return vector(vector, vector, vector), generate


def shuffling(*picked: int) -> Any:
    """A function of two vectors that picks these eight of their sixteen lanes."""

    @intrinsic
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _lanes(builder, arguments[0], list(picked), arguments[1])

        return vector(vector, vector), generate

    return shuffle


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """array[index : index + 8] = value, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, signature.args, arguments, _VECTOR), align=4)

    return types.none(array, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks for array[index] to be brought into the cache. An index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        at = address(context, builder, signature.args, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [at.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [at, _INT(0), _INT(3), _INT(1)])

    return types.none(array, types.intp), generate
