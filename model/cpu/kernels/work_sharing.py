"""Lets threads share the steps of one kernel, which are too short to hand out from Python.

Each thread runs the whole kernel, and at every step takes pieces until none is left. A piece begins
only when all those of earlier steps are done. Nobody waits for a thread that has yet to arrive, so
the result is the same if it comes late or never.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from tapemill.model.cpu.kernels.simd import I32, I64, Value, call, intrinsic
from tapemill.model.jit import inner
from tapemill.model.threads import ThreadPool, raise_if_cancelled

_TAKEN, _DONE = 0, 1  # pieces, counted over all the steps
_PASSED, _HELD = 0, 1  # the pieces of the steps that a thread has left, and its piece or -1
_SPINS = 2000  # before it gives up the core, which the thread that it waits for may need


class Hand(NamedTuple):
    """One thread's place in a crew."""

    shared: NDArray[np.int64]
    own: NDArray[np.int64]
    size: int  # of the crew


def together(team: ThreadPool, kernel: Callable[[Hand], None], most: int) -> None:
    """Run a kernel in this thread, and in those of the team that have nothing else to do."""
    size, shared = min(1 + team.idle, most), np.zeros(2, np.int64)
    crew = [Hand(shared, np.array([0, -1], np.int64), size) for _ in range(size)]
    if size == 1:
        raise_if_cancelled()
        kernel(crew[0])
    else:
        team.map(kernel, crew)


def _counter(context: Value, builder: Value, signature: Value, values: Value) -> Value:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [values[1]])


@intrinsic
def _read(_: Value, counters: Value, index: Value) -> Value:
    def generate(context: Value, builder: Value, signature: Value, values: Value) -> Value:
        return builder.load_atomic(_counter(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, types.intp), generate


@intrinsic
def _raise_from(_: Value, counters: Value, index: Value, old: Value) -> Value:
    """Add one to a counter if it still holds `old`. Gives whether it did."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> Value:
        counter, new = _counter(context, builder, signature, values), builder.add(values[2], I64(1))
        return builder.extract_value(
            builder.cmpxchg(counter, values[2], new, "acq_rel", "acquire"), 1
        )

    return types.boolean(counters, types.intp, types.int64), generate


@intrinsic
def _give_way(_: Value) -> Value:
    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        call(builder, "sched_yield", I32)

    return types.void(), generate


@inner
def takes(hand: Hand, pieces: int) -> bool:
    """Hand in the last piece, and take one of this step's. A step is the body of a `while`."""
    while hand.own[_HELD] >= 0:
        if _raise_from(hand.shared, _DONE, _read(hand.shared, _DONE)):
            hand.own[_HELD] = -1
    first, spins = hand.own[_PASSED], 0
    while _read(hand.shared, _DONE) < first:
        spins += 1
        if spins > _SPINS:
            _give_way()
    while True:
        taken = _read(hand.shared, _TAKEN)
        if taken >= first + pieces:
            hand.own[_PASSED] = first + pieces
            return False
        if _raise_from(hand.shared, _TAKEN, taken):
            hand.own[_HELD] = taken - first
            return True


@inner
def held(hand: Hand) -> int:
    """The number of the piece that was just taken."""
    return hand.own[_HELD]  # type: ignore[no-any-return]
