"""The eight stages in order. The caller says how a stage is called: directly, or as a task."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tapemill.configs.errors import SourceError
from tapemill.configs.settings import Stage
from tapemill.stages import align, audio, decode, encode, export, mel, vad, windows
from tapemill.stages.job import Job
from tapemill.stages.nouns import LostSourceError, Recording, Window
from tapemill.stages.shards import Backlog, plan

Work = Callable[[Job, Sequence[Any]], Any]
Call = Callable[[Stage, Work, Job, Sequence[Any]], Any]


def call_directly(stage: Stage, work: Work, job: Job, items: Sequence[Any]) -> Any:
    return work(job, items)


def transcribe(job: Job, recordings: Sequence[Recording], call: Call = call_directly) -> None:
    run = partial(_run_stage, job, call)
    backlog = Backlog(job, recordings)
    for group in backlog.groups():
        group = run("audio", audio.run, group)
        run("vad", vad.run, group)
        backlog.add(group, run("windows", windows.run, group))
        for shard in backlog.shards():
            needed = plan(job, shard)
            run("mel", mel.run, needed.mel)
            run("encode", encode.run, needed.encode)
            run("decode", decode.run, needed.decode)
            run("align", align.run, needed.align)
            run("export", export.run, backlog.finished())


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
            job.failures[error.path] = SourceError(error.cause)
        finally:
            job.tally.seconds[stage] += time.perf_counter() - started
    return []
