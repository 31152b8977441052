"""Cuts a run into shards: groups of recordings to read, and then of windows to transcribe."""

import math
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tapemill.configs.settings import Settings
from tapemill.types import Recording, Window

Shard: TypeAlias = Sequence[Recording] | Sequence[Window]

_SHARD_BYTES = 64 << 20  # of recordings; the one that crosses this limit is the shard's last


class ShardScheduler:
    """Hands out shards, and knows which recordings still wait for some of their windows.

    Recordings are read only while there are too few windows for a full shard, so memory does not
    grow with the archive.
    """

    def __init__(
        self, recordings: Sequence[Recording], sizer: "ShardSizer", workers: int = 1
    ) -> None:
        self._unread, self._sizer, self._workers = deque(recordings), sizer, workers
        self._worker_share = math.ceil(len(recordings) / workers)
        self._reading = 0  # shards of recordings that are handed out and not finished
        self._queued: list[Window] = []
        self._last_shards: deque[list[Window]] = deque()
        self._open: dict[str, Recording] = {}  # from their first stage to their last, by path
        self._windows: dict[str, list[Window]] = {}  # of the recordings that have been read
        self._unfinished: Counter[Window] = Counter()

    @property
    def left(self) -> int:
        """The number of recordings that have not passed all stages."""
        return len(self._unread) + len(self._open)

    @property
    def all_read(self) -> bool:
        return not self._unread and not self._reading

    @property
    def has_windows(self) -> bool:
        return bool(self._unfinished)

    @property
    def without_windows(self) -> int:
        """The number of recordings that have been read, and have no windows at all."""
        return sum(not windows for windows in self._windows.values())

    def next_shard(self) -> Shard:
        """Returns an empty shard if nothing can start before another ends, or if time is up."""
        if self._last_shards:
            return self._last_shards.popleft()
        if not (size := self._sizer.size()):
            return []
        if self.all_read and 0 < len(self._queued) <= 1.5 * size * self._workers:
            # One last shard for each worker, so that the run does not end with a small one.
            rest, self._queued = self._queued, []
            size = math.ceil(len(rest) / self._workers)
            self._last_shards += (rest[at : at + size] for at in range(0, len(rest), size))
            return self._last_shards.popleft()
        if len(self._queued) >= size:
            shard, self._queued = self._queued[:size], self._queued[size:]
            return shard
        if self._reading >= self._workers:
            return []
        return self._next_recordings(min(size, self._worker_share))

    def begin_reading(self, recordings: Sequence[Recording]) -> None:
        """Notes the recordings of a shard that turned out to need the stages."""
        self._open |= {recording.path: recording for recording in recordings}
        self._reading += 1

    def finish_reading(self, recordings: Sequence[Recording], windows: Sequence[Window]) -> None:
        self._reading -= 1
        self._windows |= {recording.path: [] for recording in recordings}
        for window in windows:
            self._windows[window.path].append(window)
        self._queued += windows
        self._unfinished.update(windows)

    def finish_windows(self, windows: Sequence[Window]) -> None:
        self._sizer.record(len(windows))
        self._unfinished -= Counter(windows)

    def pop_finished(self) -> list[Recording]:
        """Takes out the recordings that have been read and have no window left."""
        waiting = {window.path for window in self._unfinished}
        done = [path for path in self._windows if path not in waiting]
        for path in done:
            del self._windows[path]
        return [self._open.pop(path) for path in done]

    def owners_in_use(self, bulky: bool) -> Iterator[str]:
        """Yields the hashes whose cache entries are still to be read.

        Bulky entries serve only windows that are not finished. The rest are kept for `export`.
        """
        yield from (recording.owner for recording in self._open.values())
        for windows in [self._unfinished] if bulky else self._windows.values():
            yield from (each.owner for window in windows for each in (window, *window.probes))

    def _next_recordings(self, most: int) -> list[Recording]:
        shard: list[Recording] = []
        size = 0
        while self._unread and len(shard) < most and size < _SHARD_BYTES:
            shard.append(self._unread.popleft())
            size += shard[-1].size or 0
        return shard


class ShardSizer:
    """Under a time limit, shards start small and never hold more than the time left allows."""

    def __init__(self, settings: Settings, started: float, at_once: int, threads: int) -> None:
        limit, self._at_once, self._threads = settings.run.max_time, at_once, threads
        self._deadline = None if limit is None else started + limit  # by time.monotonic
        self._full = settings.run.shard_windows or 4 * threads * settings.decode.batch_size
        self._windows, self._began = 0, time.monotonic()
        self._rate = 0.0  # windows a second, in the latest shard

    def record(self, windows: int) -> None:
        now = time.monotonic()
        self._windows += windows
        self._began, self._rate = now, windows / max(now - self._began, 1e-3)

    def size(self) -> int:
        """Returns the number of items for the next shard, or 0 when time is up."""
        if self._deadline is None:
            return self._full
        if (left := self._deadline - time.monotonic()) <= 0:
            return 0
        fitting = min(int(left * self._rate / self._at_once), 4 * self._windows)
        return min(self._full, max(self._threads, fitting))
