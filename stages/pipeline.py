"""The eight stages in order. The caller says how a stage is called, and where a shard is run."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from tapemill.configs.settings import Stage
from tapemill.runtime.context import Job
from tapemill.runtime.eviction import Evictor
from tapemill.runtime.plan import plan
from tapemill.runtime.shards import Backlog
from tapemill.stages import align, decode, encode, export, mel, windows
from tapemill.stages import postprocess as hearing
from tapemill.stages.audio import stage as audio
from tapemill.stages.vad import stage as vad
from tapemill.types import LostSourceError, Recording, Window

Work = Callable[[Job, Sequence[Any]], Any]
Call = Callable[[Stage, Work, Job, Sequence[Any]], Any]
Shard = list[Window]
Spread = Callable[[Job, Iterable[Shard], Call], Iterator[Shard]]  # gives each back once it is run


def make_shards(job: Job, backlog: Backlog, call: Call) -> Iterator[Shard]:
    run = partial(_run_stage, job, call)
    for group in backlog.groups():
        group = run("audio", audio.run, group)
        run("vad", vad.run, group)
        backlog.add(group, run("windows", windows.run, group))
        yield from backlog.shards()


def run_shard(job: Job, shard: Shard, call: Call) -> None:
    _run_windows(job, shard, call)
    if "align" in job.stages:  # sound that got no words goes through the stages once more
        again = _run_stage(job, call_directly, "align", hearing.second_windows, shard)
        job.tally.meet(job.window_stages, len(again))
        job.tally.second_windows += len(again)
        _run_windows(job, again, call)


def _run_windows(job: Job, shard: Shard, call: Call) -> None:
    run, needed = partial(_run_stage, job, call), plan(job, shard)
    run("mel", mel.run, needed.mel)
    run("encode", encode.run, needed.encode)
    run("decode", partial(decode.run, then=align.while_admitted), needed.decode)
    run("align", align.run, needed.align)


def call_directly(stage: Stage, work: Work, job: Job, items: Sequence[Any]) -> Any:
    return work(job, items)


def in_this_process(job: Job, shards: Iterable[Shard], call: Call) -> Iterator[Shard]:
    for shard in shards:
        run_shard(job, shard, call)
        yield shard


def transcribe(
    job: Job,
    recordings: Sequence[Recording],
    call: Call = call_directly,
    spread: Spread = in_this_process,
) -> int:
    """Gives the number of recordings that there was no time for."""
    backlog, evictor = Backlog(job, recordings), Evictor(job)
    for shard in spread(job, make_shards(job, backlog, call), call):
        _run_stage(job, call, "export", export.run, backlog.finish(shard))
        evictor.trim(backlog)
    _run_stage(job, call, "export", export.run, backlog.finish([]))
    return backlog.unfinished


def _run_stage(
    job: Job, call: Call, stage: Stage, work: Work, items: Sequence[Recording | Window]
) -> Any:
    """A recording that fails is left out from there on, until `export` gives it its row."""
    while stage in job.stages:
        if stage not in ("audio", "export"):
            items = [item for item in items if item.path not in job.failures]
        if not items:
            break
        job.tally.stage, started = stage, time.perf_counter()
        try:
            return call(stage, work, job, items)
        except LostSourceError as error:
            job.failures[error.path] = error.cause
        finally:
            job.tally.seconds[stage] += time.perf_counter() - started
    return []
