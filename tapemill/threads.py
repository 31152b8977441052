"""A thread pool whose idle threads help with the nested work of the busy ones."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_STOP_SECONDS = 0.2


class Pool(Protocol):
    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Calls `work` on each item on the pool's threads, and returns the results in order."""


class _Current(threading.local):
    call: "_MapCall | None" = None  # the one whose item this thread is running
    stop: threading.Event | None = None  # cancels the work of a thread outside the pools


_current = _Current()


def available_cores() -> int:
    """Returns how many cores this process may use, given its affinity and its cgroups' quotas."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min([cores, *cgroup_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))])


def cgroup_quotas(mount: Path, membership: Path) -> Iterator[int]:
    """Yields the CPU quota, in cores, of this process's cgroups (v1 or v2) and their ancestors."""
    try:
        lines = membership.read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for folder in (mount / controllers / each for each in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # the file is missing, or says "max"
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield -(-int(quota) // int(period))


class _Cancelled(BaseException):
    """Unwinds an item whose `map` call was interrupted, or failed on another item."""


@dataclass(eq=False)
class _MapCall:
    """The state of one call of `ThreadPool.map`."""

    work: Callable[[Any], Any]
    items: Sequence[Any]
    parent: "_MapCall | None"
    stop: threading.Event | None
    results: dict[int, Any] = field(default_factory=dict)
    claimed: int = 0
    running: int = 0
    error: BaseException | None = None

    @property
    def cancelled(self) -> bool:
        return self.error is not None or _is_cancelled(self.parent, self.stop)

    @property
    def has_unclaimed(self) -> bool:
        return self.claimed < len(self.items) and not self.cancelled

    @property
    def over(self) -> bool:
        return not self.running and not self.has_unclaimed


def _is_cancelled(call: _MapCall | None, stop: threading.Event | None) -> bool:
    return (call is not None and call.cancelled) or (stop is not None and stop.is_set())


@contextlib.contextmanager
def cancelled_by(stop: threading.Event) -> Iterator[None]:
    """Lets another thread stop this one's `map` calls, as Ctrl-C stops the main thread's."""
    _current.stop = stop
    try:
        raise_if_cancelled()
        yield
    finally:
        _current.stop = None


def raise_if_cancelled() -> None:
    """Stops the current item after an error or Ctrl-C. Long items should call it regularly."""
    if _is_cancelled(_current.call, _current.stop):
        raise _Cancelled


class ThreadPool:
    """Maps a function over items on a fixed number of threads.

    An item may call `map` itself. Idle threads join in that call, so a run's last window still uses
    every core.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._reset()
        os.register_at_fork(after_in_child=self._reset)  # a child has none of the threads

    def _reset(self) -> None:
        self.idle = 0  # threads that wait for work
        self._changed = threading.Condition()
        self._calls: list[_MapCall] = []  # oldest first: whole windows go before parts of one
        self._started = False

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], urgent: bool = False
    ) -> list[Result]:
        """With `urgent`, the items go before those of other calls that have not begun."""
        call = _MapCall(work, items, _current.call, _current.stop)
        with self._changed:
            self._start()
            self._calls.insert(0 if urgent else len(self._calls), call)
            self._changed.notify_all()
        try:
            # A caller outside the pool only waits, which leaves it free to notice Ctrl-C.
            while call.parent is not None and self._run_one_item(
                lambda: call if call.has_unclaimed else None
            ):
                pass
            with self._changed:
                # Setting `stop` wakes nobody, so a call that has no thread yet must look again.
                while not self._changed.wait_for(lambda: call.over, _STOP_SECONDS):
                    pass
        except BaseException as interruption:
            call.error = interruption
            raise
        finally:
            with self._changed:
                self._calls.remove(call)
                self._changed.wait_for(lambda: not call.running)
        if call.error is not None:
            raise call.error
        raise_if_cancelled()
        return [call.results[index] for index in range(len(items))]

    def _start(self) -> None:
        if not self._started:
            self._started = True
            for number in range(self.size):
                threading.Thread(target=self._serve, name=f"tapemill-{number}", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._run_one_item(self._await_call)

    def _await_call(self) -> _MapCall | None:
        self.idle += 1
        call = self._changed.wait_for(self._oldest_with_work)
        self.idle -= 1
        return call

    def _oldest_with_work(self) -> _MapCall | None:
        return next((call for call in self._calls if call.has_unclaimed), None)

    def _run_one_item(self, choose: Callable[[], _MapCall | None]) -> bool:
        with self._changed:
            if (call := choose()) is None:
                return False
            index = call.claimed
            call.claimed += 1
            call.running += 1
        outer, _current.call = _current.call, call
        try:
            call.results[index] = call.work(call.items[index])
        except BaseException as error:  # raised again by `map`, in its caller's thread
            call.error = call.error or error
        finally:
            _current.call = outer
            with self._changed:
                call.running -= 1
                if call.over:
                    self._changed.notify_all()
        return True


shared_pool = functools.cache(ThreadPool)  # the stages and models of a run share their threads
