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

_CLAIMED, _DONE = 0, 1  # pieces, counted over all the steps
_STEP_START, _CURRENT = 0, 1  # the pieces of the steps that a thread has left, and its piece or -1
_MAX_SPINS = 2000  # before it gives up the core, which the thread that it waits for may need


class WorkerState(NamedTuple):
    """One thread's place in a crew."""

    shared: NDArray[np.int64]
    local: NDArray[np.int64]
    threads: int  # of the crew


def run_shared(pool: ThreadPool, kernel: Callable[[WorkerState], None], max_threads: int) -> None:
    """Run a kernel in this thread, and in those of the team that have nothing else to do."""
    threads, shared = min(1 + pool.idle, max_threads), np.zeros(2, np.int64)
    workers = [WorkerState(shared, np.array([0, -1], np.int64), threads) for _ in range(threads)]
    if threads == 1:
        raise_if_cancelled()
        kernel(workers[0])
    else:
        pool.map(kernel, workers)


def _counter(context: Value, builder: Value, signature: Value, values: Value) -> Value:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [values[1]])


@intrinsic
def _atomic_load(_: Value, counters: Value, index: Value) -> Value:
    def generate(context: Value, builder: Value, signature: Value, values: Value) -> Value:
        return builder.load_atomic(_counter(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, types.intp), generate


@intrinsic
def _compare_and_increment(_: Value, counters: Value, index: Value, old: Value) -> Value:
    """Add one to a counter if it still holds `old`. Gives whether it did."""

    def generate(context: Value, builder: Value, signature: Value, values: Value) -> Value:
        counter, new = _counter(context, builder, signature, values), builder.add(values[2], I64(1))
        return builder.extract_value(
            builder.cmpxchg(counter, values[2], new, "acq_rel", "acquire"), 1
        )

    return types.boolean(counters, types.intp, types.int64), generate


@intrinsic
def _yield_cpu(_: Value) -> Value:
    def generate(context: Value, builder: Value, signature: Value, values: Value) -> None:
        call(builder, "sched_yield", I32)

    return types.void(), generate


@inner
def claim_chunk(worker: WorkerState, chunks: int) -> bool:
    """Hand in the last piece, and take one of this step's. A step is the body of a `while`."""
    while worker.local[_CURRENT] >= 0:
        if _compare_and_increment(worker.shared, _DONE, _atomic_load(worker.shared, _DONE)):
            worker.local[_CURRENT] = -1
    first, spins = worker.local[_STEP_START], 0
    while _atomic_load(worker.shared, _DONE) < first:
        spins += 1
        if spins > _MAX_SPINS:
            _yield_cpu()
    while True:
        claimed = _atomic_load(worker.shared, _CLAIMED)
        if claimed >= first + chunks:
            worker.local[_STEP_START] = first + chunks
            return False
        if _compare_and_increment(worker.shared, _CLAIMED, claimed):
            worker.local[_CURRENT] = claimed - first
            return True


@inner
def claimed_chunk(worker: WorkerState) -> int:
    """The number of the piece that was just taken."""
    return worker.local[_CURRENT]  # type: ignore[no-any-return]
