"""Explicit float32 vectors for Numba, which LLVM lowers to the processor's own.

Numba vectorises a softmax only under fast-math flags that would also discard NaN. A *vector* is
``LANES`` floats. Every value here is a *stack*, a tuple of vectors: its length is part of its type,
so it lives in registers. ``like`` is any tuple of the wanted length. In arithmetic, a shorter
second operand repeats. Offsets count floats, and nothing here checks bounds.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import cycle, product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

# Numba keys its cache of compiled code by these same features.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)

# A minimax fit of 2**x on [-1/2, 1/2], highest power first; relative error under 3e-7.
_EXP2 = (0.00132647313, 0.00967151275, 0.0555073373, 0.240222421, 0.693146978, 1.0)

inlined = njit(forceinline=True, error_model="numpy")


def compiled(function: Any) -> Any:
    try:
        return njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # there is no folder to which Numba may write
        return njit(nogil=True, error_model="numpy")(function)


@compiled
def aligned(size: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(size + 16, np.float32)
    skip = (64 - np.intp(raw.ctypes.data) % 64) % 64 // 4
    return raw[skip : skip + size]


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("vitlib_vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, _FLOATS)


_VECTOR = _Vector()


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
        return context.make_tuple(builder, result, built)

    return result(*arguments), generate


def _constant(value: float) -> Any:
    return ir.Constant(_FLOATS, [value] * LANES)


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, **flags)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", _FLOATS, a, b, c)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    """``b`` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _addresses(builder: Any, data: Any, offset: Any, step: Any, count: int) -> list[Any]:
    first = builder.gep(data, [offset])
    return [builder.gep(first, [builder.mul(step, step.type(i))]) for i in range(count)]


def _vectors(builder: Any, *where: Any) -> list[Any]:
    return [builder.bitcast(at, _FLOATS.as_pointer()) for at in _addresses(builder, *where)]


def _stack(like: Any) -> Any:
    return types.UniTuple(_VECTOR, like.count)


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """Negative ones, since adding those is a step that LLVM may leave out."""
    return _emits(_stack(like), (like,), lambda b, each: [_constant(-0.0) for _ in each])


@intrinsic
def load(_: Any, array: Any, offset: Any, step: Any, like: Any) -> Any:
    """Vectors that start ``step`` apart."""

    def build(b: Any, data: Any, at: Any, step: Any, each: Any) -> Any:
        return [b.load(vector, align=4) for vector in _vectors(b, data, at, step, len(each))]

    return _emits(_stack(like), (array, types.intp, types.intp, like), build)


@intrinsic
def splat(_: Any, array: Any, offset: Any, step: Any, like: Any) -> Any:
    """Floats that lie ``step`` apart, each repeated across a vector."""

    def build(b: Any, data: Any, at: Any, step: Any, each: Any) -> Any:
        scalars = map(b.load, _addresses(b, data, at, step, len(each)))
        firsts = (b.insert_element(_constant(0), x, ir.IntType(32)(0)) for x in scalars)
        return [b.shuffle_vector(first, first, ir.Constant(_INTS, None)) for first in firsts]

    return _emits(_stack(like), (array, types.intp, types.intp, like), build)


@intrinsic
def store_apart(_: Any, array: Any, offset: Any, step: Any, stack: Any) -> Any:
    """The reverse of ``load``."""

    def build(b: Any, data: Any, at: Any, step: Any, xs: Any) -> None:
        for x, vector in zip(xs, _vectors(b, data, at, step, len(xs)), strict=True):
            b.store(x, vector, align=4)

    return _emits(types.none, (array, types.intp, types.intp, stack), build)


@inlined
def store(array: np.ndarray, offset: int, stack: Any) -> None:
    store_apart(array, offset, LANES, stack)


@intrinsic
def lane_sums(_: Any, stack: Any) -> Any:
    """One float for each vector."""

    def build(b: Any, xs: Any) -> Any:
        zero = ir.FloatType()(-0.0)
        return [
            _call(b, "vector.reduce.fadd", zero.type, zero, x, fastmath=["reassoc"]) for x in xs
        ]

    return _emits(types.UniTuple(types.float32, stack.count), (stack,), build)


@intrinsic
def repeat(_: Any, stack: Any, like: Any) -> Any:
    result = types.UniTuple(_VECTOR, stack.count * like.count)
    return _emits(result, (stack, like), lambda b, xs, each: xs * len(each))


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """``total + left @ right``, for matrices listed row by row. Their lengths fix their shapes."""
    inner = math.isqrt(left.count * right.count // total.count)
    columns = right.count // inner

    def build(b: Any, sums: Any, xs: Any, ys: Any) -> Any:
        for i, at in product(range(inner), range(len(sums))):
            row, column = divmod(at, columns)
            sums[at] = _fma(b, xs[row * inner + i], ys[i * columns + column], sums[at])
        return sums

    return _emits(total, (total, left, right), build)


def _folding(combine: Callable[..., Any]) -> Any:
    """An intrinsic that combines the rows of ``stack`` into ``row``, column by column."""

    @intrinsic
    def fold(_: Any, row: Any, stack: Any) -> Any:
        def build(b: Any, ys: Any, xs: Any) -> Any:
            both = partial(combine, b)
            return [both(reduce(both, xs[i :: len(ys)]), y) for i, y in enumerate(ys)]

        return _emits(row, (row, stack), build)

    return fold


maximum, add_rows = _folding(_larger), _folding(ir.IRBuilder.fadd)


@intrinsic
def exp2(_: Any, stack: Any) -> Any:
    """A constant times 2**x, for x ≤ 0. The constant saves a product, and cancels in a softmax.

    NaN stays NaN. Below -64, x counts as -64, which keeps slow subnormals out.
    """

    def build(b: Any, xs: Any) -> Any:
        # Adding 1.5 × 2**23 rounds to an integer, which lands in the low bits with the bias 127.
        magic, shift = _constant(1.5 * 2**23 + 127), ir.Constant(_INTS, [23] * LANES)
        first, *others = (_constant(coefficient / _EXP2[0]) for coefficient in _EXP2[1:])
        xs = [_larger(b, _constant(-64), x) for x in xs]
        rounded = [b.fadd(x, magic) for x in xs]
        fractions = [b.fsub(x, b.fsub(r, magic)) for x, r in zip(xs, rounded, strict=True)]
        values = [b.fadd(f, first) for f in fractions]
        for coefficient in others:
            values = [_fma(b, v, f, coefficient) for v, f in zip(values, fractions, strict=True)]
        powers = [b.bitcast(b.shl(b.bitcast(r, _INTS), shift), _FLOATS) for r in rounded]
        return list(map(b.fmul, values, powers))

    return _emits(stack, (stack,), build)


def _elementwise(instruction: str) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(b: Any, xs: Any, ys: Any) -> Any:
            return list(map(getattr(b, instruction), xs, cycle(ys)))

        return _emits(left, (left, right), build)

    return apply


subtract, multiply, divide = map(_elementwise, ("fsub", "fmul", "fdiv"))
