"""The eight stages in order. The caller says how a stage is called, and where a shard is run."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from tapemill.configs.settings import Stage
from tapemill.runtime.context import RunContext
from tapemill.runtime.eviction import Evictor
from tapemill.runtime.plan import plan
from tapemill.runtime.shards import ShardScheduler
from tapemill.stages import align, decode, encode, export, mel, postprocess, windows
from tapemill.stages.audio import stage as audio
from tapemill.stages.vad import stage as vad
from tapemill.types import LostSourceError, Recording, Window

Work = Callable[[RunContext, Sequence[Any]], Any]
Call = Callable[[Stage, Work, RunContext, Sequence[Any]], Any]
Shard = list[Window]
Spread = Callable[
    [RunContext, Iterable[Shard], Call], Iterator[Shard]
]  # gives each back once it is run


def make_shards(context: RunContext, scheduler: ShardScheduler, call: Call) -> Iterator[Shard]:
    run = partial(_run_stage, context, call)
    for group in scheduler.groups():
        group = run("audio", audio.run, group)
        run("vad", vad.run, group)
        scheduler.add(group, run("windows", windows.run, group))
        yield from scheduler.shards()


def run_shard(context: RunContext, shard: Shard, call: Call) -> None:
    _run_windows(context, shard, call)
    if "align" in context.stages:  # sound that got no words goes through the stages once more
        again = _run_stage(context, call_directly, "align", postprocess.second_windows, shard)
        context.stats.meet(context.window_stages, len(again))
        context.stats.second_windows += len(again)
        _run_windows(context, again, call)


def _run_windows(context: RunContext, shard: Shard, call: Call) -> None:
    run, needed = partial(_run_stage, context, call), plan(context, shard)
    run("mel", mel.run, needed.mel)
    run("encode", encode.run, needed.encode)
    run("decode", partial(decode.run, then=align.while_admitted), needed.decode)
    run("align", align.run, needed.align)


def call_directly(stage: Stage, work: Work, context: RunContext, items: Sequence[Any]) -> Any:
    return work(context, items)


def in_this_process(context: RunContext, shards: Iterable[Shard], call: Call) -> Iterator[Shard]:
    for shard in shards:
        run_shard(context, shard, call)
        yield shard


def transcribe(
    context: RunContext,
    recordings: Sequence[Recording],
    call: Call = call_directly,
    spread: Spread = in_this_process,
) -> int:
    """Gives the number of recordings that there was no time for."""
    scheduler, evictor = ShardScheduler(context, recordings), Evictor(context)
    for shard in spread(context, make_shards(context, scheduler, call), call):
        _run_stage(context, call, "export", export.run, scheduler.finish(shard))
        evictor.trim(scheduler)
    _run_stage(context, call, "export", export.run, scheduler.finish([]))
    return scheduler.unfinished


def _run_stage(
    context: RunContext, call: Call, stage: Stage, work: Work, items: Sequence[Recording | Window]
) -> Any:
    """A recording that fails is left out from there on, until `export` gives it its row."""
    while stage in context.stages:
        if stage not in ("audio", "export"):
            items = [item for item in items if item.path not in context.failures]
        if not items:
            break
        context.stats.stage, started = stage, time.perf_counter()
        try:
            return call(stage, work, context, items)
        except LostSourceError as error:
            context.failures[error.path] = error.cause
        finally:
            context.stats.seconds[stage] += time.perf_counter() - started
    return []
