"""Lets threads share the steps of one kernel, which are too short to hand out from Python.

Each thread runs the whole kernel, and at every step claims chunks of work until none is left. A
chunk begins only when all the chunks of earlier steps are done. No thread waits for one that has
not started, so the result is the same whether that one starts late or never.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from tapemill.model.cpu.jit import inner
from tapemill.model.cpu.simd import I32, I64, Value, call, intrinsic
from tapemill.threads import ThreadPool, raise_if_cancelled

# Indices into `shared`: the chunks claimed and the chunks done, counted over all steps.
_CLAIMED, _DONE = 0, 1
# Indices into `local`: the chunks in all earlier steps, and the thread's own chunk or -1.
_STEP_START, _CURRENT = 0, 1
_MAX_SPINS = 2000  # then a waiting thread yields its core, which another may need


class WorkerState(NamedTuple):
    """One thread's progress through a shared kernel."""

    shared: NDArray[np.int64]
    local: NDArray[np.int64]
    threads: int  # how many threads share the kernel


def run_shared(pool: ThreadPool, kernel: Callable[[WorkerState], None], max_threads: int) -> None:
    """Runs a kernel in this thread and in the pool's idle threads, up to `max_threads` in all."""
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
    """Atomically adds one to a counter if it still holds `old`. Returns whether it did."""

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
    """Marks this thread's last chunk as done, and claims another of this step's `chunks`.

    It returns False when none is left. A step is the body of a `while claim_chunk(...)` loop.
    """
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
    """Returns the index, within its step, of the chunk that this thread has just claimed."""
    return worker.local[_CURRENT]  # type: ignore[no-any-return]
