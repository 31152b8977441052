"""A vector of 16 floats for Numba, which LLVM maps onto whatever registers the CPU has.

Loops written with it need no `fastmath`, so the compiler never reorders their sums.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

LANES = 16

Floats: TypeAlias = NDArray[np.float32]
Vector: TypeAlias = Any  # exists only in compiled code
Value: TypeAlias = Any  # a value, type or builder of llvmlite or Numba

I8, I16, I32, I64, F32 = *(ir.IntType(bits) for bits in (8, 16, 32, 64)), ir.FloatType()
_FLOATS, _INTEGERS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
_MAGIC = ir.Constant(_FLOATS, [1.5 * 2**23] * LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("vector")
extending.register_model(_VectorType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _FLOATS)
)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Defines a Numba intrinsic. `typer` maps argument types to a signature and an IR emitter."""
    return cast(Callable[..., Any], extending.intrinsic(typer))


def call(builder: Value, name: str, result: Value, *arguments: Value) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Value, first: Value, lanes: list[int], second: Value = None) -> Value:
    mask = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
    return builder.shuffle_vector(first, first if second is None else second, mask)


def broadcast(builder: Value, scalar: Value, lanes: int) -> Value:
    single = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    return shuffle(builder, builder.insert_element(single, scalar, I32(0)), [0] * lanes)


def read(builder: Value, pointer: Value, index: Value, kind: Value) -> Value:
    """Loads a `kind` from `index` elements past `pointer`, at any alignment."""
    return builder.load(builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer()), align=1)


def write(builder: Value, pointer: Value, index: Value, value: Value) -> None:
    place = builder.bitcast(builder.gep(pointer, [index]), value.type.as_pointer())
    builder.store(value, place, align=1)


def multiply_add(builder: Value, a: Value, b: Value, c: Value) -> Value:
    return call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def _vectors(context: Value, builder: Value, kinds: Value, values: Value) -> list[Value]:
    """Returns the arguments as vectors, with each scalar broadcast to every lane."""
    return [
        value
        if kind == _vector
        else broadcast(builder, context.cast(builder, value, kind, types.float32), LANES)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _operation(result: Value, emit: Callable[..., Value], *kinds: Value) -> Value:
    def generate(context: Value, builder: Value, signature: Value, values: Value) -> Value:
        return emit(builder, *_vectors(context, builder, signature.args, values))

    return result(*kinds), generate


def _overload(functions: tuple[Any, Any], instruction: str) -> None:
    def typer(a: Value, b: Value) -> Value:
        return _vector if _vector in (a, b) else None

    _, generate = _operation(_vector, lambda builder, a, b: getattr(builder, instruction)(a, b))
    for function in functions:
        extending.type_callable(function)(lambda context: typer)
        for kinds in ((_vector, _vector), (_vector, types.Number), (types.Number, _vector)):
            extending.lower_builtin(function, *kinds)(generate)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul, operator.imul), "fmul")
_overload((operator.truediv, operator.itruediv), "fdiv")


def _larger(builder: Value, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Value, vector: Value, join: Callable[[Value, Value], Value]) -> Value:
    while (half := vector.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = join(shuffle(builder, vector, low), shuffle(builder, vector, high))
    return builder.extract_element(vector, I32(0))


def _rounded_bits(builder: Value, vector: Value) -> Value:
    """Returns integers whose low 22 bits are the rounded values.

    The addition is the same as `round_nearest`'s, so code that needs both does it once.
    """
    return builder.bitcast(builder.fadd(vector, _MAGIC), _INTEGERS)


def _narrow(builder: Value, vector: Value, element: Value) -> Value:
    if element == F32:
        return vector
    if element == I32:
        return builder.fptosi(vector, _INTEGERS)
    return builder.trunc(_rounded_bits(builder, vector), ir.VectorType(element, LANES))


@intrinsic
def splat(_: Value, number: Value) -> Value:
    return _operation(_vector, lambda builder, vector: vector, number)


@intrinsic
def fma(_: Value, a: Value, b: Value, c: Value) -> Value:
    """Returns a * b + c."""
    return _operation(_vector, multiply_add, a, b, c)


@intrinsic
def maximum(_: Value, a: Value, b: Value) -> Value:
    return _operation(_vector, _larger, a, b)


@intrinsic
def absolute(_: Value, a: Value) -> Value:
    return _operation(_vector, lambda builder, v: call(builder, "llvm.fabs.v16f32", _FLOATS, v), a)


@intrinsic
def round_nearest(_: Value, a: Value) -> Value:
    """Rounds magnitudes under 2**22 to whole numbers: adding 1.5 * 2**23 drops the fraction."""

    def emit(builder: Value, vector: Value) -> Value:
        return builder.fsub(builder.fadd(vector, _MAGIC), _MAGIC)

    return _operation(_vector, emit, a)


@intrinsic
def times_power_of_two(_: Value, a: Value, exponent: Value) -> Value:
    """Returns a * 2**round_nearest(exponent), provided that the result is a normal number."""

    def emit(builder: Value, vector: Value, power: Value) -> Value:
        bits = builder.shl(_rounded_bits(builder, power), ir.Constant(_INTEGERS, [23] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(vector, _INTEGERS), bits), _FLOATS)

    return _operation(_vector, emit, a, exponent)


@intrinsic
def reduce_sum(_: Value, a: Value) -> Value:
    return _operation(types.float32, lambda builder, v: _fold(builder, v, builder.fadd), a)


@intrinsic
def reduce_max(_: Value, a: Value) -> Value:
    def emit(builder: Value, vector: Value) -> Value:
        return _fold(builder, vector, lambda low, high: _larger(builder, low, high))

    return _operation(types.float32, emit, a)


@intrinsic
def hadamard(_: Value, a: Value) -> Value:
    """Returns the lanes multiplied by the 16 by 16 Hadamard matrix."""

    def emit(builder: Value, vector: Value) -> Value:
        for bit in (1, 2, 4, 8):
            signs = ir.Constant(_FLOATS, [-1.0 if lane & bit else 1.0 for lane in range(LANES)])
            partner = shuffle(builder, vector, [lane ^ bit for lane in range(LANES)])
            vector = multiply_add(builder, vector, signs, partner)
        return vector

    return _operation(_vector, emit, a)


@intrinsic
def load(_: Value, row: Value, index: Value) -> Value:
    """Returns row[index : index + 16] of a contiguous float32 row, without checking bounds."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> Value:
        data = context.make_array(row)(context, builder, values[0]).data
        return read(builder, data, values[1], _FLOATS)

    return (_vector(row, types.intp), generate) if row.dtype == types.float32 else None


@intrinsic
def store(_: Value, row: Value, index: Value, a: Value) -> Value:
    """Sets row[index : index + 16] = a. For a row of bytes, `a` is rounded and must be in range."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        data = context.make_array(row)(context, builder, values[0]).data
        element = context.get_data_type(row.dtype)
        write(builder, data, values[1], _narrow(builder, values[2], element))

    return types.void(row, types.intp, a), generate


@intrinsic
def store_four(_: Value, row: Value, index: Value, vectors: Value) -> Value:
    """Stores four vectors in a tile's layout: floats one after another, bytes interleaved."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        data = context.make_array(row)(context, builder, values[0]).data
        four = cgutils.unpack_tuple(builder, values[2])
        if row.dtype == types.float32:
            for number, vector in enumerate(four):
                write(builder, data, builder.add(values[1], I64(number * LANES)), vector)
            return
        words = ir.Constant(_INTEGERS, None)
        for number, vector in enumerate(four):
            low = builder.and_(_rounded_bits(builder, vector), _INTEGERS([255] * LANES))
            words = builder.or_(words, builder.shl(low, _INTEGERS([8 * number] * LANES)))
        write(builder, data, values[1], words)

    return types.void(row, types.intp, vectors), generate


@intrinsic
def transpose(_: Value, source: Value, out: Value, factor: Value) -> Value:
    """Sets out[:16, :16] = factor * source[:16, :16].T, where both have contiguous rows."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        def rows_of(kind: Value, value: Value) -> list[Value]:
            array = context.make_array(kind)(context, builder, value)
            stride = builder.udiv(builder.extract_value(array.strides, 0), I64(4))
            return [builder.gep(array.data, [builder.mul(stride, I64(n))]) for n in range(LANES)]

        (scale,), half = _vectors(context, builder, [factor], values[2:]), LANES // 2
        rows = [read(builder, row, I64(0), _FLOATS) for row in rows_of(source, values[0])]
        for _ in range(4):  # each round interleaves the upper half of the rows with the lower
            rows = [
                shuffle(builder, a, [at + n // 2 + n % 2 * LANES for n in range(LANES)], b)
                for a, b in zip(rows[:half], rows[half:], strict=True)
                for at in (0, half)
            ]
        for place, row in zip(rows_of(out, values[1]), rows, strict=True):
            write(builder, place, I64(0), builder.fmul(row, scale))

    return types.void(source, out, factor), generate
