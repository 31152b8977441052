"""One block of a matrix product, as LLVM IR: a tile's loop over the depth, and then the scaling."""

from dataclasses import dataclass

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tapemill.model.cpu import amx
from tapemill.model.cpu.simd import (
    F32,
    I8,
    I32,
    I64,
    LANES,
    Value,
    broadcast,
    call,
    intrinsic,
    multiply_add,
    read,
    write,
)
from tapemill.model.cpu.tiles import AMX_TILE, FLOAT_TILE, SDOT_TILE, TILES, Tile

PAIR_BYTES = 128  # bytes in the two groups of a panel that a tile reads at a time
_FEW_ROWS = 4  # so few would leave AMX's registers nearly empty, and its tile uses VNNI for them
_CACHE_LINE = 64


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
    prefetch_step: Value  # bytes that prefetching advances for each pair that is read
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
    if tile is FLOAT_TILE:
        return kind(None)
    offset = read(builder, operands.offset, I64(column), kind)
    if tile is SDOT_TILE:
        return builder.select(operands.signed, kind(None), builder.sub(kind(None), offset))
    return builder.select(operands.signed, offset, kind(None))


def _sum_block(
    builder: Value, tile: Tile, rows: int, operands: _Operands
) -> dict[tuple[int, int], Value]:
    """Emits the loop over the depth. Returns the sums, keyed by row and first column."""
    is_float = tile is FLOAT_TILE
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
            ahead, step = (
                builder.load(prefetched),
                builder.udiv(operands.prefetch_step, I64(prefetches)),
            )
            builder.store(builder.gep(ahead, [step]), prefetched)
            _prefetch(builder, ahead)
        for row in range(rows):
            start = builder.add(builder.mul(operands.input_stride, I64(row)), depth)
            inputs = builder.gep(operands.inputs, [start])
            for column in columns:
                place = sums[row, column]
                builder.store(
                    tile.step(builder, builder.load(place), inputs, weights[column]), place
                )
    return {corner: builder.load(place) for corner, place in sums.items()}


def _prefetch(builder: Value, pointer: Value) -> None:
    """Asks for a line that is needed later, so that memory is busy during the arithmetic."""
    place = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(2), I32(1))


def _emit_block(builder: Value, tile: Tile, rows: int, operands: _Operands) -> None:
    sums = _sum_block(builder, tile, rows, operands)
    with builder.if_else(operands.add) as branches:
        for branch, add in zip(branches, (True, False), strict=True):
            with branch:
                for (row, column), value in sums.items():
                    _write_sums(builder, operands, I64(row), column, value, add)


def _write_sums(
    builder: Value, operands: _Operands, row: Value, column: int, sums: Value, add: bool
) -> None:
    """Scales one register of sums, and writes or adds it to the output."""
    floats = ir.VectorType(F32, sums.type.count)
    scale = broadcast(builder, read(builder, operands.input_scale, row, F32), floats.count)
    scale = builder.fmul(scale, read(builder, operands.scale, I64(column), floats))
    bias = read(builder, operands.bias, I64(column), floats)
    value = sums if sums.type == floats else builder.sitofp(sums, floats)
    value = multiply_add(builder, value, scale, bias)
    place = builder.add(builder.mul(operands.out_stride, row), I64(column))
    if add:
        value = builder.fadd(value, read(builder, operands.out, place, floats))
    write(builder, operands.out, place, value)


def _sum_amx_block(builder: Value, halves: int, operands: _Operands, sums: Value) -> None:
    """Emits the loop over the depth, which reads 16 rows for each half, in use or not."""
    panel = builder.mul(operands.depth, I64(LANES))
    ahead = builder.gep(operands.weights, [operands.prefetch_offset])
    share = builder.mul(operands.prefetch_step, I64(amx.SIDE * amx.DEPTH // PAIR_BYTES))
    amx.clear_sums(builder, halves)
    with cgutils.for_range(builder, builder.udiv(operands.depth, I64(amx.DEPTH))) as loop:
        depth = builder.mul(loop.index, I64(amx.DEPTH))
        first = builder.gep(operands.weights, [builder.mul(depth, I64(LANES))])
        inputs, panels = builder.gep(operands.inputs, [depth]), [first, builder.gep(first, [panel])]
        amx.add_products(builder, halves, inputs, operands.input_stride, panels)
        start = builder.gep(ahead, [builder.mul(loop.index, share)])
        with cgutils.for_range_slice(builder, I64(0), share, I64(_CACHE_LINE)) as (offset, _):
            _prefetch(builder, builder.gep(start, [offset]))
    amx.store_sums(builder, halves, sums)


def _emit_amx_block(builder: Value, rows: Value, operands: _Operands) -> None:
    sums, kind = amx.new_sums(builder), ir.VectorType(I32, LANES)
    with cgutils.for_range(builder, rows) as loop:
        row = builder.gep(operands.out, [builder.mul(loop.index, operands.out_stride)])
        for column in 0, LANES:
            _prefetch(builder, builder.gep(row, [I64(column)]))
    with builder.if_else(builder.icmp_signed("<=", rows, I64(LANES))) as branches:
        for halves, branch in enumerate(branches, 1):
            with branch:
                _sum_amx_block(builder, halves, operands, sums)
    first = {
        column: _initial_sums(builder, AMX_TILE, operands, column, kind) for column in (0, LANES)
    }
    with builder.if_else(operands.add) as branches:
        for branch, add in zip(branches, (True, False), strict=True):
            with branch, cgutils.for_range(builder, rows) as loop:
                for column, initial in first.items():
                    place = builder.add(builder.mul(loop.index, I64(amx.SIDE)), I64(column))
                    value = builder.add(read(builder, sums, place, kind), initial)
                    _write_sums(builder, operands, loop.index, column, value, add)


@intrinsic
def prepare_tile(_: Value, tile: Value, rows: Value) -> Value:
    """Readies the calling thread for the blocks of one product with so many rows."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        if TILES[tile.name] is AMX_TILE:
            with builder.if_then(builder.icmp_signed(">", values[1], I64(_FEW_ROWS))):
                amx.configure(builder)

    return types.void(tile, types.intp), generate


@intrinsic
def tile_sizes(_: Value, tile: Value) -> Value:
    """Returns the tile's `rows`, `columns` and `input_bytes`, as compile-time constants."""
    result, chosen = types.UniTuple(types.intp, 3), TILES[tile.name]
    sizes = [I64(chosen.rows), I64(chosen.columns), I64(chosen.input_bytes)]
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
        chosen = TILES[tile.name]
        for count in range(1, (_FEW_ROWS if chosen is AMX_TILE else chosen.rows) + 1):
            with builder.if_then(builder.icmp_signed("==", values[1], I64(count))):
                _emit_block(builder, chosen, count, _Operands(*fields))
        if chosen is AMX_TILE:
            with builder.if_then(builder.icmp_signed(">", values[1], I64(_FEW_ROWS))):
                _emit_amx_block(builder, values[1], _Operands(*fields))

    return types.void(tile, types.intp, operands), generate
