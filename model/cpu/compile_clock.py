"""Counts the seconds that Numba spends compiling. Importing this does not load Numba."""

import threading
import time


class Stopwatch:
    """It runs while it has been started more often than stopped, as compilations nest."""

    def __init__(self) -> None:
        self._lock, self._depth, self._since, self._before = threading.Lock(), 0, 0.0, 0.0

    def start(self) -> None:
        with self._lock:
            if not self._depth:
                self._since = time.monotonic()
            self._depth += 1

    def stop(self) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._before += time.monotonic() - self._since

    def seconds(self) -> float:
        with self._lock:
            return self._before + (time.monotonic() - self._since if self._depth else 0)


COMPILING = Stopwatch()
