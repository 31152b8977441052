"""Moves work in bounded pieces: recordings in groups, windows in shards."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from tapemill.model.shapes import SAMPLE_RATE
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import stage as audio
from tapemill.types import Recording, Window

_GROUP_BYTES = 64 << 20


class ShardScheduler:
    """Recordings between their first stage and their last, and the windows that they wait for."""

    def __init__(self, context: RunContext, recordings: Sequence[Recording]) -> None:
        self._context, self._unread = context, list(reversed(recordings))
        self._queued: list[Window] = []
        self._left: Counter[str] = Counter()  # by path
        self.recordings: list[Recording] = []
        self.windows: dict[int, Window] = {}  # queued or in a shard, by identity
        self._pace, self._bytes = _Pace(context), 0
        context.stats.bytes_to_read += sum(recording.size or 0 for recording in recordings)

    @property
    def unfinished(self) -> int:
        return len(self._unread) + len(self.recordings)

    def groups(self) -> Iterator[list[Recording]]:
        while self._unread and self._pace.size():
            group: list[Recording] = []
            size, most = 0, self._pace.size()
            while self._unread and len(group) < max(most, 1) and size < _GROUP_BYTES:
                group.append(self._unread.pop())
                size += group[-1].size or 0
            self._context.stats.meet(self._context.stages[:3], len(group))
            self._bytes = size
            yield group

    def add(self, group: Sequence[Recording], windows: Sequence[Window]) -> None:
        context, stats = self._context, self._context.stats
        if not self._unread:
            context.reader.close()  # it starts again if some samples are evicted
        self.recordings += group
        stats.meet(
            context.stages[:3], -sum(each.path in context.failures for each in group)
        )  # not reused
        self._queued += windows
        self._left.update(window.path for window in windows)
        self.windows |= {id(window): window for window in windows}
        infos = (audio.stored(context, audio.first_channel(context, each)) for each in group)
        seconds = sum(info.samples for info in infos if info) / SAMPLE_RATE
        stats.bytes_read += self._bytes
        stats.audio_read += seconds
        stats.end_shard(seconds - sum(window.seconds for window in windows))  # silence is done

    def shards(self) -> Iterator[list[Window]]:
        """Full ones while recordings are unread, then the rest; or an empty one."""
        if not self._queued:
            yield []
        while self._queued and (size := self._pace.size()):
            count, workers = 1, self._context.workers
            if self._unread and len(self._queued) < size:
                return
            if not self._unread and len(self._queued) <= 1.5 * size * workers:
                size = math.ceil(len(self._queued) / workers)  # a last one each, and no lonely tail
                count = math.ceil(len(self._queued) / size)
            for _ in range(count):
                shard, self._queued = self._queued[:size], self._queued[size:]
                yield shard

    def finish(self, shard: Sequence[Window]) -> list[Recording]:
        """Takes out the recordings that have no window left after this shard."""
        context = self._context
        self._pace.passed(len(shard))
        self._left -= Counter(window.path for window in shard)
        for window in shard:
            del self.windows[id(window)]
        context.stats.meet(context.window_stages, len(shard))
        context.stats.end_shard(sum(window.seconds for window in shard))
        done = [recording for recording in self.recordings if recording.path not in self._left]
        self.recordings = [
            recording for recording in self.recordings if recording.path in self._left
        ]
        return done


class _Pace:
    """Under a time limit, shards start small and never hold more than the time left allows."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._windows = context, 0
        self._began, self._rate = time.monotonic(), 0.0  # windows a second, in the latest shard

    def passed(self, windows: int) -> None:
        if windows:
            now = time.monotonic()
            self._windows += windows
            self._began, self._rate = now, windows / max(now - self._began, 1e-3)

    def size(self) -> int:
        """Windows for the next shard; 0 when time is up."""
        context = self._context
        if context.deadline is None:
            return context.shard_size
        if (left := context.deadline - time.monotonic()) <= 0:
            return 0
        fitting = min(int(left * self._rate / context.workers), 4 * self._windows)
        return min(context.shard_size, max(context.threads, fitting))
