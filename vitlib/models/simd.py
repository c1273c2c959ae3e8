"""Explicit float32 vectors for Numba, which LLVM lowers to the processor's own.

Numba vectorises a softmax only under fast-math flags that would also discard NaN. A *vector* is
``LANES`` floats. A *stack* is a tuple of vectors, one per channel of a head; its length is part of
its type, so loops over channels unroll and a stack lives in registers. Offsets count floats, and
nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)

# A minimax fit of 2**x on [-1/2, 1/2], highest power first; relative error under 3e-7.
_EXP2 = (0.00132647313, 0.00967151275, 0.0555073373, 0.240222421, 0.693146978, 1.0)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("vitlib_vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, _FLOATS)


VECTOR = _Vector()


def _emits(result: Any, arguments: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """An intrinsic whose body is ``build(builder, *values)``; arrays arrive as pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def unpack(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.UniTuple):
                return cgutils.unpack_tuple(builder, value, kind.count)
            return value

        built = build(builder, *map(unpack, signature.args, values))
        if result is types.none:
            return context.get_dummy_value()
        return context.make_tuple(builder, result, built) if isinstance(built, list) else built

    return result(*arguments), generate


def _constant(value: float) -> Any:
    return ir.Constant(_FLOATS, [value] * LANES)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [a, b, c])


def _address(builder: Any, data: Any, offset: Any, ahead: int = 0) -> Any:
    return builder.gep(data, [builder.add(offset, offset.type(ahead))])


def _vector_at(builder: Any, data: Any, offset: Any, index: int = 0) -> Any:
    return builder.bitcast(_address(builder, data, offset, index * LANES), _FLOATS.as_pointer())


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_constant(0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


def _stack(like: Any) -> Any:
    return types.UniTuple(VECTOR, like.count)


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    return _emits(VECTOR, (types.float32,), _splat)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    return _emits(VECTOR, (array, types.intp), lambda b, a, o: b.load(_vector_at(b, a, o), align=4))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(b: Any, data: Any, at: Any, value: Any) -> None:
        b.store(value, _vector_at(b, data, at), align=4)

    return _emits(types.none, (array, types.intp, vector), build)


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    return _emits(_stack(like), (like,), lambda b, each: [_constant(0) for _ in each])


@intrinsic
def load_stack(_: Any, array: Any, offset: Any, like: Any) -> Any:
    def build(b: Any, data: Any, at: Any, each: Any) -> Any:
        return [b.load(_vector_at(b, data, at, i), align=4) for i in range(len(each))]

    return _emits(_stack(like), (array, types.intp, like), build)


@intrinsic
def store_stack(_: Any, array: Any, offset: Any, stack: Any) -> Any:
    def build(b: Any, data: Any, at: Any, vectors: Any) -> None:
        for i, vector in enumerate(vectors):
            b.store(vector, _vector_at(b, data, at, i), align=4)

    return _emits(types.none, (array, types.intp, stack), build)


@intrinsic
def splat_stack(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """One token's channels, each repeated across the lanes."""

    def build(b: Any, data: Any, at: Any, each: Any) -> Any:
        return [_splat(b, b.load(_address(b, data, at, i))) for i in range(len(each))]

    return _emits(_stack(like), (array, types.intp, like), build)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """Lane by lane, the sum over channels of the products."""

    def build(b: Any, xs: Any, ys: Any) -> Any:
        total = b.fmul(xs[0], ys[0])
        for x, y in zip(xs[1:], ys[1:], strict=True):
            total = _fma(b, x, y, total)
        return total

    return _emits(VECTOR, (left, right), build)


@intrinsic
def add_scaled(_: Any, total: Any, weight: Any, stack: Any) -> Any:
    """``total + weight * stack``."""

    def build(b: Any, sums: Any, w: Any, xs: Any) -> Any:
        return [_fma(b, w, x, s) for s, x in zip(sums, xs, strict=True)]

    return _emits(total, (total, weight, stack), build)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _emits(VECTOR, (left, right), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2**x for x ≤ 0. NaN stays NaN; below 2**-64 it is 0, which keeps slow subnormals out."""

    def build(b: Any, x: Any) -> Any:
        # Adding 1.5 × 2**23 rounds to an integer, which lands in the low bits with the bias 127.
        magic = _constant(1.5 * 2**23 + 127)
        rounded = b.fadd(x, magic)
        fraction = b.fsub(x, b.fsub(rounded, magic))
        power = b.shl(b.bitcast(rounded, _INTS), ir.Constant(_INTS, [23] * LANES))
        value = _constant(_EXP2[0])
        for coefficient in _EXP2[1:]:
            value = _fma(b, value, fraction, _constant(coefficient))
        value = b.fmul(value, b.bitcast(power, _FLOATS))
        return b.select(b.fcmp_ordered("<", x, _constant(-64)), _constant(0), value)

    return _emits(VECTOR, (vector,), build)


def _arithmetic(function: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _emits(VECTOR, (left, right), lambda b, x, y: getattr(b, instruction)(x, y))

    @overload(function, strict=False)
    def _(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == VECTOR else None


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
