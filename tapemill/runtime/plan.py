"""Derives keys from what the stages declare, and plans a shard backwards from its last stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tapemill.hashing import digest
from tapemill.runtime.cache import Key
from tapemill.runtime.stage import AnyItem, AnyStage, KeyPendingError
from tapemill.types import Window

if TYPE_CHECKING:
    from tapemill.runtime.context import RunContext


@dataclass(frozen=True)
class Step:
    """One stage's work on a shard."""

    stage: AnyStage
    requested: Sequence[Any]  # the items that the run or later stages ask it for
    missing: Sequence[Any]  # what it must compute for those, as far as is known beforehand


def make_key(context: RunContext, stage: AnyStage, item: AnyItem) -> Key:
    """Hashes the stage's version, its inputs' keys, its settings and its fingerprint."""
    parts = [stage.name, stage.version, *(_input_key(context, need, item) for need in stage.needs)]
    if stage.settings:
        parts.append({setting: context.values_of(item)[setting] for setting in stage.settings})
    return Key(item.owner, digest(*parts, stage.fingerprint(context, item)))


def _input_key(context: RunContext, need: AnyStage, item: AnyItem) -> object:
    """A recording's stage may need a stage of all its windows, whose own keys wait for results.

    That stage is then described instead, with those before it: the same windows give the same.
    """
    if isinstance(item, Window) or need.unit is not Window:
        return need.output_key(context, item)
    window, values, found = Window(item, "", ()), context.values_of(item), []
    for stage in filter(context.graph.upstream([need]).__contains__, context.graph.stages):
        if stage.unit is Window and context.runs(stage, item):
            settings = [values[key] for key in stage.settings]
            found.append((stage.name, stage.version, settings, stage.fingerprint(context, window)))
    return found


def plan(context: RunContext, shard: Sequence[AnyItem]) -> list[Step]:
    """Returns the steps in order. An earlier result is needed only where a later one is missing."""
    stages = context.selection.for_shard(shard) if shard else []
    requested = {stage: _wanted_by_run(context, stage, stages, shard) for stage in stages}
    steps = []
    for stage in reversed(stages):
        if missing := find_missing(context, stage, requested[stage]):
            steps.append(Step(stage, requested[stage], missing))
            for need in requested.keys() & stage.needs:
                requested[need] += stage.inputs(context, need, missing)
    return steps[::-1]


def find_missing(context: RunContext, stage: AnyStage, requested: Iterable[Any]) -> list[Any]:
    """Returns one item for each result that is not in the cache, or whose key is not known yet."""
    assert stage.storage is not None
    found: dict[object, Any] = {}
    for item in dict.fromkeys(selected(context, stage, requested)):
        try:
            key = context.key(stage, item)
        except KeyPendingError:  # of identical windows, one is enough for now
            found.setdefault((item.key, item.recording.overrides), item)
        else:
            if key not in found and not context.cache.has(stage.storage.kind, key):
                found[key] = item
    return list(found.values())


def selected(context: RunContext, stage: AnyStage, requested: Iterable[Any]) -> Iterator[Any]:
    """Yields the items that the stage computes for these, leaving out failed recordings."""
    for item in requested:
        if item.path not in context.failures and context.runs(stage, item.recording):
            yield from stage.select(context, item)


def _wanted_by_run(
    context: RunContext, stage: AnyStage, planned: Sequence[AnyStage], shard: Sequence[AnyItem]
) -> list[Any]:
    """Returns the items whose results must exist afterwards, whatever else is in the cache."""
    dependents = context.graph.dependents(stage)
    if stage.name == context.selection.until_stage:
        # It also prepares what the next stages will ask for, such as a draft model's features.
        later = (each for each in dependents if each.unit is stage.unit)
        return [*shard, *(item for each in later for item in each.inputs(context, stage, shard))]
    running = [each for each in dependents if each in context.selection.stages]
    return list(shard) if not running or set(running) - set(planned) else []
