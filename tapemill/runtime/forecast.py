"""Says which stages would compute for a recording, from the same plan that a run makes."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tapemill.configs.errors import NotDownloadedError
from tapemill.runtime.context import RunContext
from tapemill.runtime.graph import storages_of
from tapemill.runtime.plan import Step, find_missing, plan, selected
from tapemill.runtime.stage import AnyItem, AnyStage, KeyPendingError, WindowMaker
from tapemill.types import Recording, Window

_SAME_WINDOWS = "Stages after `windows` skip any window that is cut as before and still cached."
_SAME_LANGUAGE = "Stages after `language` reuse what is cached for the language that it detects."
_SECOND_PASS = "If `postprocess` finds new stretches to retry, they go from `mel` to `postprocess`."


@dataclass
class Forecast:
    stages: set[AnyStage]
    caveats: set[str] = field(default_factory=set)  # what cannot be known without doing the work


def enabled_stages(context: RunContext, recording: Recording) -> list[AnyStage]:
    """Returns the stages of this run that the recording's settings call for."""

    def is_enabled(stage: AnyStage) -> bool:
        with contextlib.suppress(NotDownloadedError):
            return context.runs(stage, recording)
        return True

    return list(filter(is_enabled, context.selection.stages))


def forecast(context: RunContext, recording: Recording) -> Forecast:
    """Returns the stages whose results are not in the cache, and the sink."""
    enabled, found = set(enabled_stages(context, recording)), Forecast({context.graph.sink})
    if recording.content_hash is None:
        return Forecast(enabled)
    try:
        _add_shard(context, [recording], found)
    except NotDownloadedError:  # so nothing that it makes can be in the cache
        found.stages.update(context.selection.of_unit(Window))
    found.stages &= enabled
    return found


def _add_shard(context: RunContext, shard: Sequence[AnyItem], found: Forecast) -> None:
    for step in plan(context, shard):
        found.stages.update([step.stage], _byproducts(context, step))
        found.stages.update(_remade_attachments(context, step))
        if step.stage.unit is Window and isinstance(step.stage, WindowMaker):
            found.caveats.add(_SECOND_PASS)
        if step.stage not in context.selection.redo and _awaits_key(context, step):
            found.caveats.add(_SAME_LANGUAGE)
    windows: list[Window] = []
    for stage in context.selection.for_shard(shard):
        if isinstance(stage, WindowMaker) and context.selection.of_unit(Window):
            for item in selected(context, stage, shard):
                if context.peek(stage, item) is not None:
                    windows += stage.windows(context, item)
                elif stage.unit is Recording:
                    found.stages.update(context.selection.of_unit(Window))
                    found.caveats.update([] if stage in context.selection.redo else [_SAME_WINDOWS])
    if windows:
        _add_shard(context, windows, found)


def _awaits_key(context: RunContext, step: Step) -> bool:
    try:
        context.key(step.stage, step.missing[0])
    except KeyPendingError:
        return True
    return False


def _byproducts(context: RunContext, step: Step) -> Iterator[AnyStage]:
    """Yields the stages that the plan may leave out because this step computes them on the way."""
    for stage in step.stage.byproducts:
        if find_missing(context, stage, step.missing):
            yield stage


def _remade_attachments(context: RunContext, step: Step) -> Iterator[AnyStage]:
    """Yields the stages that must run again because the step reads an evicted attachment."""
    for storage in step.stage.reads:
        (maker,) = (stage for stage in context.graph.stages if storage in storages_of(stage))
        items = dict.fromkeys(i if isinstance(i, maker.unit) else i.recording for i in step.missing)
        if gone := [i for i in items if not context.cache.has(storage.kind, context.key(maker, i))]:
            yield maker
            yield from _remade_attachments(context, Step(maker, gone, gone))
