"""Passes a run's progress to a caller's function."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tapemill.configs.errors import UsageError
from tapemill.runtime.stats import RunStats

Progress = Callable[[float, float], object]  # takes the seconds of audio done, and in all

_INTERVAL = 0.25  # seconds


@contextlib.contextmanager
def reporting(stats: RunStats, progress: Progress | None) -> Iterator[None]:
    """Calls `progress` when there is more done, and at the end.

    If it raises, it is not called again, and its error is raised once the run has ended.
    """
    if progress is None:
        yield
        return
    if not callable(progress):
        raise UsageError(
            f"progress cannot be {progress!r}. Give a function that takes done_seconds and "
            "total_seconds."
        )
    ended = threading.Event()

    def watch() -> float:
        most = -1.0
        while not ended.wait(_INTERVAL):
            done, total = stats.transcribed()
            if total and done > most:
                progress(most := done, total)
        return most

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield
        finally:
            ended.set()
    done, total = stats.transcribed()
    done = max(done, watching.result())
    progress(done, total if total - done > _INTERVAL else done)
