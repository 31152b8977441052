"""The innermost loop of a matrix product, as LLVM IR, for each kind of CPU.

Every tile reads one layout. A panel is 16 columns of weights: [depth / 4][16][4] in int8, and
[depth][16] in float32. All integer tiles give the same sums, provided that the weights are
bounded as `packing.py` bounds them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import binding, ir
from numba import extending, types

from tapemill.configs.errors import UsageError
from tapemill.model.cpu import amx
from tapemill.model.cpu.arm import allow_dot_product, unlisted_features
from tapemill.model.cpu.jit import cpu_features
from tapemill.model.cpu.simd import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Value,
    broadcast,
    call,
    multiply_add,
    read,
    shuffle,
)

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
    input_bytes: int = 200_000  # multiplied at a time; with a panel they fit its CPUs' least L2

    @property
    def runs_here(self) -> bool:
        listed = self.needs <= cpu_features() | unlisted_features()
        return listed and (self is not AMX_TILE or amx.request_permission())

    @functools.cached_property
    def _numba_type_(self) -> Value:
        """Numba's dispatcher reads this in C, which keeps a call's time under the GIL short."""
        return _TileType(self.name)


FLOAT_TILE = Tile("float32", 6, 16, 16, _floats)
# 16 sums, 8 registers of weights, 4 of inputs and a constant: 29 of NEON's 32.
SDOT_TILE = Tile("sdot", 4, 16, 4, _sdot, frozenset({"dotprod"}))
AMX_TILE = Tile(
    "amx", amx.SIDE, amx.SIDE, 16, _vnni, frozenset({"amx-int8", "avx512vnni"}), 800_000
)
INTEGER_TILES = (  # the fastest first
    AMX_TILE,
    Tile("vnni512", 6, 64, 16, _vnni, frozenset({"avx512vnni", "avx512bw"})),
    Tile("vnni256", 6, 16, 8, _vnni, frozenset({"avxvnni"})),
    Tile("avx512", 6, 32, 16, _pmadd, frozenset({"avx512bw"})),
    Tile("avx2", 3, 16, 8, _pmadd, frozenset({"avx2"})),
    SDOT_TILE,
    Tile("portable", 4, 16, 16, _portable),
)
TILES = {tile.name: tile for tile in (FLOAT_TILE, *INTEGER_TILES)}


class _TileType(types.Opaque):  # type: ignore[misc]
    pass


extending.register_model(_TileType)(extending.models.OpaqueModel)
extending.unbox(_TileType)(lambda kind, tile, c: extending.NativeValue(c.context.get_dummy_value()))


def choose_tile(precision: str, name: str) -> Tile:
    usable = {tile.name: tile for tile in INTEGER_TILES if tile.runs_here}
    if name != "auto" and name not in usable:
        raise UsageError(f"engine.tile: this CPU cannot run {name}. Use auto, {', '.join(usable)}.")
    return FLOAT_TILE if precision == "float32" else usable.get(name) or next(iter(usable.values()))
