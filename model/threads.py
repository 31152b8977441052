"""Threads that share out work, and help with the pieces of each other's when theirs runs out."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_member = threading.local()  # `.job` is the one that this thread has an item of


def available_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min([cores, *quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))])


def quotas(mount: Path, membership: Path) -> Iterator[int]:
    """In cores, for this process's control groups and those above them, of either version."""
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
            with contextlib.suppress(OSError, ValueError):  # not visible here, or "max"
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield -(-int(quota) // int(period))


class _Abandoned(BaseException):
    """Unwinds an item whose job has failed elsewhere or was interrupted."""


@dataclass(eq=False)
class _Job:
    work: Callable[[Any], Any]
    items: Sequence[Any]
    parent: "_Job | None"
    results: dict[int, Any] = field(default_factory=dict)
    taken: int = 0
    running: int = 0
    error: BaseException | None = None

    @property
    def abandoned(self) -> bool:
        return self.error is not None or (self.parent is not None and self.parent.abandoned)

    @property
    def open(self) -> bool:
        return self.taken < len(self.items) and not self.abandoned


def raise_if_cancelled() -> None:
    """Long items call this now and then, so that an error or Ctrl-C stops them soon."""
    job = getattr(_member, "job", None)
    if job is not None and job.abandoned:
        raise _Abandoned


class ThreadPool:
    """An item may call `map` itself. Idle threads join in, so the last window uses every core."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._reset()
        os.register_at_fork(after_in_child=self._reset)  # a child has none of the threads

    def _reset(self) -> None:
        self.idle = 0  # threads that wait for work
        self._changed = threading.Condition()
        self._jobs: list[_Job] = []  # oldest first: whole windows go before parts of one
        self._started = False

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        job = _Job(work, items, getattr(_member, "job", None))
        with self._changed:
            self._start()
            self._jobs.append(job)
            self._changed.notify_all()
        try:
            # A caller from outside only waits, and so is free to notice Ctrl-C.
            while job.parent is not None and self._do_one(lambda: job if job.open else None):
                pass
            with self._changed:
                self._changed.wait_for(lambda: not job.open and not job.running)
        except BaseException as interruption:
            job.error = interruption
            raise
        finally:
            with self._changed:
                self._jobs.remove(job)
                self._changed.wait_for(lambda: not job.running)
        if job.error is not None:
            raise job.error
        raise_if_cancelled()
        return [job.results[index] for index in range(len(items))]

    def _start(self) -> None:
        if not self._started:
            self._started = True
            for number in range(self.size):
                threading.Thread(target=self._serve, name=f"tapemill-{number}", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._do_one(self._await_job)

    def _await_job(self) -> _Job | None:
        self.idle += 1
        job = self._changed.wait_for(self._first_open)
        self.idle -= 1
        return job

    def _first_open(self) -> _Job | None:
        return next((job for job in self._jobs if job.open), None)

    def _do_one(self, choose: Callable[[], _Job | None]) -> bool:
        with self._changed:
            if (job := choose()) is None:
                return False
            index = job.taken
            job.taken += 1
            job.running += 1
        outer, _member.job = getattr(_member, "job", None), job
        try:
            job.results[index] = job.work(job.items[index])
        except BaseException as error:  # raised again by `map`, in its caller's thread
            job.error = job.error or error
        finally:
            _member.job = outer
            with self._changed:
                job.running -= 1
                if not job.running and not job.open:
                    self._changed.notify_all()
        return True


shared_pool = functools.cache(ThreadPool)  # the stages and models of a run share their threads
