"""The loop of a run: it hands out shards, exports finished recordings and trims the cache."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

from tapemill.runtime.context import RunContext
from tapemill.runtime.eviction import Evictor
from tapemill.runtime.executor import LocalExecutor, ShardExecutor
from tapemill.runtime.runner import failing_lost_files, run_sink, windows_of
from tapemill.runtime.shards import Shard, ShardScheduler, ShardSizer
from tapemill.types import Recording, Window

_MOST_WAITING = 200  # recordings without windows that wait for a commit


class Output(Protocol):
    """Where rows go."""

    def reuse(self, recordings: Sequence[Recording]) -> Sequence[Recording]:
        """Gives stored rows to the recordings whose content it knows, and returns the others."""

    def store(self, results: Sequence[Any], /) -> None:
        """Takes the sink's results for some recordings."""


def process(
    context: RunContext,
    recordings: Sequence[Recording],
    output: Output,
    executor: ShardExecutor | None = None,
) -> int:
    """Sends the recordings through the stages. Returns how many there was no time for."""
    if not recordings:
        return 0
    context.stats.bytes_to_read += _size(recordings)
    with LocalExecutor(context) as local:
        return _Coordinator(context, recordings, output, executor or local).run()


class _Coordinator:
    def __init__(
        self,
        context: RunContext,
        recordings: Sequence[Recording],
        output: Output,
        executor: ShardExecutor,
    ) -> None:
        self._context, self._output, self._executor = context, output, executor
        executor.start(recordings)
        sizer = ShardSizer(context.settings, context.started, executor.capacity, executor.threads)
        self._scheduler = ShardScheduler(recordings, sizer, executor.workers)
        self._evictor = Evictor(context, self._scheduler)

    def run(self) -> int:
        executor, scheduler = self._executor, self._scheduler
        while True:
            while executor.running < executor.capacity and (shard := scheduler.next_shard()):
                self._submit(shard)
            if not executor.running:
                break
            for shard in executor.wait():
                self._finish(shard)
        self._export()
        return scheduler.left

    def _submit(self, shard: Shard) -> None:
        if isinstance(shard[0], Recording):
            if not (shard := self._new_content(cast(Sequence[Recording], shard))):
                self._close_readers()
                return
            self._scheduler.begin_reading(shard)
        self._executor.submit(shard)

    def _new_content(self, recordings: Sequence[Recording]) -> Sequence[Recording]:
        """Hashes the recordings, and returns those that the output has no rows to copy for."""
        context = self._context
        with context.stats.timing(context.graph.source):
            recordings = context.graph.source.identify(context, recordings)
        new = self._output.reuse(recordings)
        paths = {recording.path for recording in new}
        reused = [recording for recording in recordings if recording.path not in paths]
        context.downloads.release(recording.source for recording in reused)
        context.stats.bytes_to_read -= _size(reused)
        return new

    def _finish(self, shard: Shard) -> None:
        context, is_windows = self._context, isinstance(shard[0], Window)
        if is_windows:
            windows = cast(Sequence[Window], shard)
            self._scheduler.finish_windows(windows)
            context.stats.end_shard(Window, sum(window.seconds for window in windows))
        else:
            self._queue_windows(cast(Sequence[Recording], shard))
        context.downloads.release(item.recording.source for item in shard)
        # Recordings without windows wait for the next shard, so that they share its commit.
        if (
            is_windows
            or not self._scheduler.has_windows
            or self._scheduler.without_windows > _MOST_WAITING
        ):
            self._export()
            self._evictor.trim()

    def _queue_windows(self, recordings: Sequence[Recording]) -> None:
        context, stats = self._context, self._context.stats
        seconds = sum(map(self._seconds, recordings))
        windows = windows_of(context, recordings) if context.selection.of_unit(Window) else []
        self._scheduler.finish_reading(recordings, windows)
        self._close_readers()
        stats.bytes_read += _size(recordings)
        stats.audio_read += seconds
        silence = seconds - sum(window.seconds for window in windows)
        stats.end_shard(Recording, silence)

    def _seconds(self, recording: Recording) -> float:
        context = self._context
        with failing_lost_files(context):
            if recording.path not in context.failures:
                return context.graph.source.seconds(context, recording)
        return 0

    def _close_readers(self) -> None:
        if self._scheduler.all_read:
            self._context.close_resources()

    def _export(self) -> None:
        run_sink(self._context, self._scheduler.pop_finished(), self._output.store)


def _size(recordings: Sequence[Recording]) -> int:
    return sum(recording.size or 0 for recording in recordings)
