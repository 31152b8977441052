"""The innermost loop of a matrix product, as LLVM IR: a block of sums held in registers.

Every tile reads one layout. A panel is 16 columns of weights: [depth / 4][16][4] in int8, and
[depth][16] in float32. All integer tiles give the same sums, provided that the weights are
bounded as `packing.py` bounds them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from tapemill.model.cpu.kernels.arm import allow_dot_product, unlisted_features
from tapemill.model.cpu.kernels.simd import (
    F32,
    I8,
    I16,
    I32,
    I64,
    LANES,
    Value,
    broadcast,
    call,
    intrinsic,
    multiply_add,
    read,
    shuffle,
    write,
)
from tapemill.model.jit import cpu_features

# (builder, sums, pointer to a row's next inputs, the next two groups of weights) -> sums
TileStep = Callable[[Value, Value, Value, list[Value]], Value]

_PMADD = {  # by the lanes in a register: `vpmaddubsw` and `vpmaddwd`
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}


def _fours(builder: Value, inputs: Value, group: int, lanes: int) -> Value:
    """Loads four input bytes, and repeats them for each column."""
    repeated = broadcast(builder, read(builder, inputs, I64(4 * group), I32), lanes)
    return builder.bitcast(repeated, ir.VectorType(I8, 4 * lanes))


def _vnni(builder: Value, sums: Value, inputs: Value, weights: list[Value]) -> Value:
    lanes = sums.type.count
    for group, signed in enumerate(weights):
        operands = [_fours(builder, inputs, group, lanes), signed]
        if binding.llvm_version_info[0] < 22:
            operands = [builder.bitcast(operand, sums.type) for operand in operands]
        sums = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", sums.type, sums, *operands)
    return sums


def _pmadd(builder: Value, sums: Value, inputs: Value, weights: list[Value]) -> Value:
    lanes = sums.type.count
    shorts, (of_bytes, of_shorts) = ir.VectorType(I16, 2 * lanes), _PMADD[lanes]
    first, second = (
        call(builder, of_bytes, shorts, _fours(builder, inputs, group, lanes), signed)
        for group, signed in enumerate(weights)
    )
    both = builder.add(first, second)  # four products in 16 bits: this is what needs the bound
    wide = call(builder, of_shorts, sums.type, both, shorts([1] * 2 * lanes))
    return builder.add(sums, wide)


def _sdot(builder: Value, sums: Value, inputs: Value, weights: list[Value]) -> Value:
    allow_dot_product(builder)
    eight = ir.VectorType(I8, 8)
    lowered = builder.xor(read(builder, inputs, I64(0), eight), eight([-128] * 8))  # subtracts 128
    fours = builder.bitcast(lowered, ir.VectorType(I32, 2))
    for group, signed in enumerate(weights):
        # LLVM folds this shuffle into the instruction's by-element form.
        four = builder.bitcast(shuffle(builder, fours, [group] * 4), signed.type)
        sums = call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, signed, four)
    return sums


def _portable(builder: Value, sums: Value, inputs: Value, weights: list[Value]) -> Value:
    lanes = sums.type.count
    shorts = ir.VectorType(I16, lanes)
    for depths in ((0, 1, 4, 5), (2, 3, 6, 7)):
        four = shorts(None)
        for depth in depths:
            column = shuffle(builder, weights[depth // 4], list(range(depth % 4, 4 * lanes, 4)))
            unsigned = builder.zext(read(builder, inputs, I64(depth), I8), I16)
            product = builder.mul(builder.sext(column, shorts), broadcast(builder, unsigned, lanes))
            four = builder.add(four, product)
        sums = builder.add(sums, builder.sext(four, sums.type))
    return sums


def _floats(builder: Value, sums: Value, inputs: Value, weights: list[Value]) -> Value:
    for depth, column in enumerate(weights):
        value = broadcast(builder, read(builder, inputs, I64(depth), F32), sums.type.count)
        sums = multiply_add(builder, value, column, sums)
    return sums


@dataclass(frozen=True)
class Tile:
    """One implementation of the innermost loop. A kernel is compiled for the tile it is passed."""

    name: str
    rows: int
    columns: int
    lanes: int  # columns in one register
    step: TileStep
    needs: frozenset[str] = frozenset()

    @property
    def runs_here(self) -> bool:
        return self.needs <= cpu_features() | unlisted_features()

    @functools.cached_property
    def _numba_type_(self) -> Value:
        """Numba's dispatcher reads this in C, which keeps a call's time under the GIL short."""
        return _TileType(self.name)


FLOAT_TILE = Tile("float32", 6, 16, 16, _floats)
INTEGER_TILES = (  # the fastest first
    Tile("vnni512", 6, 64, 16, _vnni, frozenset({"avx512vnni", "avx512bw"})),
    Tile("vnni256", 6, 16, 8, _vnni, frozenset({"avxvnni"})),
    Tile("avx512", 6, 32, 16, _pmadd, frozenset({"avx512bw"})),
    Tile("avx2", 3, 16, 8, _pmadd, frozenset({"avx2"})),
    # 16 sums, 8 registers of weights, 4 of inputs and a constant: 29 of NEON's 32.
    Tile("sdot", 4, 16, 4, _sdot, frozenset({"dotprod"})),
    Tile("portable", 4, 16, 16, _portable),
)
TILES = {tile.name: tile for tile in (FLOAT_TILE, *INTEGER_TILES)}


class _TileType(types.Opaque):  # type: ignore[misc]
    pass


extending.register_model(_TileType)(extending.models.OpaqueModel)
extending.unbox(_TileType)(lambda kind, tile, c: extending.NativeValue(c.context.get_dummy_value()))


@dataclass(frozen=True)
class _Operands:
    """Pointers to the block's first element in each array. Strides count elements."""

    inputs: Value
    input_stride: Value
    input_scale: Value
    signed: Value
    weights: Value
    depth: Value
    prefetch_offset: Value  # bytes past `weights`, where prefetching starts
    prefetch_step: Value  # bytes that prefetching advances for each 128 that are read
    scale: Value
    bias: Value
    offset: Value
    out: Value
    out_stride: Value
    add: Value


def _initial_sums(
    builder: Value, tile: Tile, operands: _Operands, column: int, kind: Value
) -> Value:
    """Returns sums that cancel the 128 added to signed inputs, or subtracted by `sdot`."""
    if tile.step is _floats:
        return kind(None)
    offset = read(builder, operands.offset, I64(column), kind)
    if tile.step is _sdot:
        return builder.select(operands.signed, kind(None), builder.sub(kind(None), offset))
    return builder.select(operands.signed, offset, kind(None))


def _sum_block(
    builder: Value, tile: Tile, rows: int, operands: _Operands
) -> dict[tuple[int, int], Value]:
    """Emits the loop over the depth. Returns the sums, keyed by row and first column."""
    is_float = tile.step is _floats
    group = 1 if is_float else 4  # depths that lie together in a panel
    kind = ir.VectorType(F32 if is_float else I32, tile.lanes)
    stored = ir.VectorType(F32 if is_float else I8, group * tile.lanes)
    columns = range(0, tile.columns, tile.lanes)
    panel = builder.mul(operands.depth, I64(LANES))
    first = {column: _initial_sums(builder, tile, operands, column, kind) for column in columns}
    sums = {
        (row, column): cgutils.alloca_once_value(builder, first[column])
        for row in range(rows)
        for column in columns
    }
    first_prefetch = builder.gep(
        builder.bitcast(operands.weights, I8.as_pointer()), [operands.prefetch_offset]
    )
    # A partial block is bound by memory and prefetches twice as often. A full one is compute-bound.
    prefetches = 1 if rows == tile.rows else 2
    prefetched = cgutils.alloca_once_value(builder, first_prefetch)
    with cgutils.for_range_slice(builder, I64(0), operands.depth, I64(2 * group)) as (depth, _):
        weights = {}
        for column in columns:
            start = builder.mul(panel, I64(column // LANES))
            start = builder.add(start, builder.mul(depth, I64(LANES)))
            here = builder.gep(operands.weights, [start])
            places = [I64(group * (column % LANES + half * LANES)) for half in (0, 1)]
            weights[column] = [read(builder, here, place, stored) for place in places]
        for _ in range(prefetches * tile.columns // LANES):
            _prefetch(builder, prefetched, builder.udiv(operands.prefetch_step, I64(prefetches)))
        for row in range(rows):
            start = builder.add(builder.mul(operands.input_stride, I64(row)), depth)
            inputs = builder.gep(operands.inputs, [start])
            for column in columns:
                place = sums[row, column]
                builder.store(
                    tile.step(builder, builder.load(place), inputs, weights[column]), place
                )
    return {corner: builder.load(place) for corner, place in sums.items()}


def _prefetch(builder: Value, cursor: Value, prefetch_step: Value) -> None:
    """Prefetches later weights, so that memory is busy while the current ones are multiplied."""
    place = builder.load(cursor)
    builder.store(builder.gep(place, [prefetch_step]), cursor)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(2), I32(1))


def _emit_block(builder: Value, tile: Tile, rows: int, operands: _Operands) -> None:
    floats = ir.VectorType(F32, tile.lanes)
    sums = _sum_block(builder, tile, rows, operands)
    with builder.if_else(operands.add) as branches:
        for branch, add in zip(branches, (True, False), strict=True):
            with branch:
                for (row, column), value in sums.items():
                    scale = broadcast(
                        builder, read(builder, operands.input_scale, I64(row), F32), tile.lanes
                    )
                    scale = builder.fmul(scale, read(builder, operands.scale, I64(column), floats))
                    bias = read(builder, operands.bias, I64(column), floats)
                    value = value if value.type == floats else builder.sitofp(value, floats)
                    value = multiply_add(builder, value, scale, bias)
                    place = builder.add(builder.mul(operands.out_stride, I64(row)), I64(column))
                    if add:
                        value = builder.fadd(value, read(builder, operands.out, place, floats))
                    write(builder, operands.out, place, value)


@intrinsic
def block_shape(_: Value, tile: Value) -> Value:
    """Returns the rows and columns of the tile's block, as compile-time constants."""
    result = types.UniTuple(types.intp, 2)
    sizes = [I64(TILES[tile.name].rows), I64(TILES[tile.name].columns)]
    return result(tile), lambda context, builder, *_: context.make_tuple(builder, result, sizes)


@intrinsic
def multiply_block(_: Value, tile: Value, rows: Value, operands: Value) -> Value:
    """Computes one block of a product, with at most the tile's number of rows.

    `operands` follow the fields of `_Operands`, with a 1-D array in place of each pointer.
    """

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        fields = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(operands, cgutils.unpack_tuple(builder, values[2]), strict=True)
        ]
        for count in range(1, TILES[tile.name].rows + 1):
            with builder.if_then(builder.icmp_signed("==", values[1], I64(count))):
                _emit_block(builder, TILES[tile.name], count, _Operands(*fields))

    return types.void(tile, types.intp, operands), generate
