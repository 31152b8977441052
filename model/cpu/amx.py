"""Intel's matrix instructions (AMX), which multiply 16 rows by 16 columns over 64 depths at once.

Their layout for weights is that of a panel, so they read the same weights as every other tile.
"""

import ctypes
import functools
import platform
import struct

from llvmlite import ir
from numba.core import cgutils

from tapemill.model.cpu.simd import I8, I32, I64, LANES, Value, call

SIDE = 2 * LANES  # a block's rows, and its columns: it has four registers of sums
DEPTH = 64  # bytes in a register's row

_SUMS, _INPUTS, _WEIGHTS = ((0, 1), (2, 3)), (4, 5), (6, 7)  # the registers' numbers
# Palette 1, and eight registers of 16 rows of 64 bytes.
_CONFIGURATION = struct.pack("<B15x8H16x8B8x", 1, *[DEPTH] * 8, *[LANES] * 8)
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


@functools.cache
def request_permission() -> bool:
    """Asks Linux to let this process use AMX. Without that, its first instruction is fatal."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    arguments = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return bool(ctypes.CDLL(None).syscall(*arguments) == 0)


def configure(builder: Value) -> None:
    """Sets the shapes of the thread's registers, which another library may have changed."""
    constant = cgutils.make_bytearray(_CONFIGURATION)
    stored = cgutils.global_constant(builder, builder.module.get_unique_name("amx"), constant)
    _emit(builder, "ldtilecfg", builder.bitcast(stored, I8.as_pointer()))


def clear_sums(builder: Value, halves: int) -> None:
    for half in range(halves):
        for register in _SUMS[half]:
            _emit(builder, "tilezero", I8(register))


def add_products(
    builder: Value, halves: int, inputs: Value, stride: Value, panels: list[Value]
) -> None:
    """Adds the products of 64 depths, for one or two halves of the rows and for two panels."""
    for half in range(halves):
        rows = builder.gep(inputs, [builder.mul(stride, I64(half * LANES))])
        # This form of load leaves the first cache to the weights, which the next rows read again.
        _emit(builder, "tileloaddt164", I8(_INPUTS[half]), rows, stride)
        for sums, weights, panel in zip(_SUMS[half], _WEIGHTS, panels, strict=True):
            if half == 0:
                _emit(builder, "tileloadd64", I8(weights), panel, I64(DEPTH))
            _emit(builder, "tdpbusd", I8(sums), I8(_INPUTS[half]), I8(weights))


def new_sums(builder: Value) -> Value:
    """Returns stack space for a block's sums, as [row][column]."""
    with builder.goto_entry_block():
        sums = builder.alloca(I32, SIDE * SIDE)
        sums.align = 64
    return sums


def store_sums(builder: Value, halves: int, sums: Value) -> None:
    for half in range(halves):
        for panel, register in enumerate(_SUMS[half]):
            corner = builder.gep(sums, [I64((half * SIDE + panel) * LANES)])
            place = builder.bitcast(corner, I8.as_pointer())
            _emit(builder, "tilestored64", I8(register), place, I64(4 * SIDE))


def _emit(builder: Value, instruction: str, *operands: Value) -> None:
    call(builder, f"llvm.x86.{instruction}", ir.VoidType(), *operands)
