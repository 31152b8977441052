"""Runs the stages on a shard. It alone stores their results, counts them and records failures."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic

from tapemill.configs.errors import LostSourceError, RecordingError, RunError
from tapemill.runtime.plan import Step, find_missing, plan, selected
from tapemill.runtime.stage import AnyItem, AnyStage, Item, Result, Stage, WindowMaker
from tapemill.threads import Pool
from tapemill.types import Recording, Window

if TYPE_CHECKING:
    from tapemill.runtime.context import RunContext


def run_shard(context: RunContext, shard: Sequence[AnyItem]) -> None:
    """Runs the recording stages on recordings, or the window stages on windows."""
    for step in plan(context, shard):
        _run_step(context, step)
    _count_seen(context, shard)
    if isinstance(shard[0], Window) and (second_pass := windows_of(context, shard)):
        run_shard(context, second_pass)


def windows_of(context: RunContext, shard: Sequence[AnyItem]) -> list[Window]:
    """Returns the windows that the results of a finished shard send through the window stages."""
    found: list[Window] = []
    for stage in context.selection.for_shard(shard):
        if isinstance(stage, WindowMaker):
            for item in selected(context, stage, shard):
                with failing_lost_files(context):
                    found += stage.windows(context, item)
    return [window for window in found if _has_stages(context, window)]


def _has_stages(context: RunContext, window: Window) -> bool:
    settings = context.settings_of(window)
    stages = context.selection.of_unit(Window)
    return any(context.graph.routing(stage, window.recording, settings) for stage in stages)


def run_sink(
    context: RunContext,
    recordings: Sequence[Recording],
    store: Callable[[Sequence[Any]], None],
) -> None:
    """Makes the rows of these recordings, failed ones included, and stores them together."""
    sink = context.graph.sink

    def work() -> None:
        results = _ResultWriter(context, sink, keep=True)
        while rest := [each for each in recordings if each not in results.kept]:
            _compute(context, sink, rest, results)
        store(list(results.kept.values()))
        context.stats.add_seen([sink], len(recordings))
        for recording in recordings:
            context.stats.add_computed(sink, recording)

    if recordings and sink in context.selection.stages:
        with context.stats.timing(sink):
            context.run_task(sink, recordings, work)


def compute_now(context: RunContext, stage: Stage[Item, Result], item: Item) -> Result:
    """Computes one result outside the plan, as happens when an entry is evicted or damaged."""
    results = _ResultWriter(context, stage, keep=True)
    stage.compute(context, [item], results)
    found = results.kept[item] if results.kept else context.peek(stage, item)
    if found is None:
        raise lost_entry(context)
    return found


@contextlib.contextmanager
def failing_lost_files(context: RunContext) -> Iterator[None]:
    """Ends the block and fails a recording, if both its samples and its file are gone."""
    try:
        yield
    except LostSourceError as error:
        context.failures[error.path] = error.cause


def lost_entry(context: RunContext) -> RunError:
    if causes := ", ".join(sorted(context.cache.read_errors)):
        return RunError(
            f"The cache in {context.cache.folder} cannot be read: {causes}. "
            "Check its drive and its permissions, or give --cache another folder."
        )
    return RunError(
        f"The cache in {context.cache.folder} lost an entry that was just written to it. "
        "Check that nothing else empties it, or give --cache another folder."
    )


def _run_step(context: RunContext, step: Step) -> None:
    stage = step.stage

    def work() -> None:
        """Looks again at what is missing, so that a retried task repeats nothing."""
        done: set[AnyItem] = set()
        while rest := [i for i in find_missing(context, stage, step.requested) if i not in done]:
            if _compute(context, stage, rest, _ResultWriter(context, stage)):
                done.update(rest)

    with context.stats.timing(stage):
        context.run_task(stage, step.missing, work)


def _compute(context: RunContext, stage: AnyStage, items: Sequence[Any], results: Any) -> bool:
    """Returns False if a recording's file was lost midway, so that the others need another call."""
    with failing_lost_files(context):
        stage.compute(context, items, results)
        return True
    return False


def _count_seen(context: RunContext, shard: Sequence[AnyItem]) -> None:
    """Counts the items that each stage applies to. Those that it did not compute were reused."""
    for stage in context.selection.for_shard(shard):
        for item in shard:
            own = list(selected(context, stage, [item]))
            # A window counts only for itself, and not for the probes that it shares with others.
            if item in own or (own and isinstance(item, Recording)):
                context.stats.add_seen([stage], 1)


class _ResultWriter(Generic[Item, Result]):
    """With `keep`, results are also kept for the caller, who cannot go on without them."""

    def __init__(self, context: RunContext, stage: Stage[Item, Result], keep: bool = False) -> None:
        self._context, self._keep = context, keep
        self._stage: Stage[Item, Result] = stage
        self.kept: dict[Item, Result] = {}

    def put(self, item: Item, result: Result) -> None:
        context, stage = self._context, self._stage
        if stage.storage:
            stage.storage.write(context.cache, context.key(stage, item), result)
            if stage not in context.selection.finishing:  # those count as the sink
                context.stats.add_computed(stage, item)
        if self._keep:
            self.kept[item] = result

    def map(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        limit: int = 0,
        pool: Pool | None = None,
    ) -> None:
        def put_one(item: Item) -> None:
            try:
                self.put(item, work(item))
            except LostSourceError:
                raise
            except RecordingError as error:
                if self._keep:
                    raise LostSourceError(item.path, error) from error
                self._context.failures[item.path] = error

        self._context.map(put_one, items, limit, pool)

    def put_byproduct(
        self, stage: AnyStage, item: Item, work: Callable[[], Any], lanes: int
    ) -> None:
        context = self._context
        if stage in context.selection.stages and find_missing(context, stage, [item]):
            started = time.perf_counter()
            _ResultWriter(context, stage).put(item, work())
            if not self._keep:  # outside the plan, the time is charged to the stage that asked
                seconds = (time.perf_counter() - started) / lanes
                context.stats.move_seconds(seconds, self._stage, stage)
