"""Says which stages would compute for a recording, from the same plan that a run makes."""

import contextlib
from collections.abc import Iterator, Sequence

from tapemill.runtime.context import RunContext
from tapemill.runtime.models import NotDownloadedError
from tapemill.runtime.plan import Step, find_missing, plan, selected
from tapemill.runtime.stage import AnyItem, AnyStage, MakesWindows
from tapemill.types import Recording, Window


def enabled_stages(context: RunContext, recording: Recording) -> list[AnyStage]:
    """Returns the stages of this run that the recording's settings call for."""

    def is_enabled(stage: AnyStage) -> bool:
        with contextlib.suppress(NotDownloadedError):
            return stage.enabled(context, recording)
        return True

    return list(filter(is_enabled, context.selection.stages))


def stages_to_compute(context: RunContext, recording: Recording) -> set[AnyStage]:
    """Returns the stages whose results are not in the cache, and the sink.

    Windows that are yet to be cut count as new. Those of a second pass are known only if the first
    pass is in the cache.
    """
    enabled = set(enabled_stages(context, recording))
    if recording.content_hash is None:
        return enabled
    found = {context.graph.sink}
    try:
        found.update(_forecast(context, [recording]))
    except NotDownloadedError:  # so nothing that it makes can be in the cache
        found.update(context.selection.of_unit(Window))
    return found & enabled


def _forecast(context: RunContext, shard: Sequence[AnyItem]) -> Iterator[AnyStage]:
    for step in plan(context, shard):
        yield step.stage
        yield from _byproducts(context, step)
        yield from _remade_attachments(context, step)
    windows: list[Window] = []
    for stage in context.selection.of_unit(type(shard[0])):
        if isinstance(stage, MakesWindows) and context.selection.of_unit(Window):
            for item in selected(context, stage, shard):
                if context.peek(stage, item) is not None:
                    windows += stage.windows(context, item)
                elif stage.unit is Recording:
                    yield from context.selection.of_unit(Window)
    if windows:
        yield from _forecast(context, windows)


def _byproducts(context: RunContext, step: Step) -> Iterator[AnyStage]:
    """Yields the stages that the plan may leave out because this step computes them on the way."""
    for stage in (context.graph.by_name[name] for name in step.stage.byproducts):
        if find_missing(context, stage, step.missing):
            yield stage


def _remade_attachments(context: RunContext, step: Step) -> Iterator[AnyStage]:
    """Yields the stages that must run again because the step reads an evicted attachment."""
    for storage in step.stage.reads:
        (maker,) = (stage for stage in context.graph.stages if storage in stage.attachments)
        items = dict.fromkeys(i if isinstance(i, maker.unit) else i.recording for i in step.missing)
        if gone := [i for i in items if not context.cache.has(storage.kind, context.key(maker, i))]:
            yield maker
            yield from _remade_attachments(context, Step(maker, gone, gone))
