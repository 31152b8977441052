"""The archive flow: the pipeline, with each call of a stage as a Prefect task."""

from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.utilities.annotations import quote

from tapemill.configs.errors import TapemillError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import Stage
from tapemill.stages.archive import run_archive
from tapemill.stages.discovery import absolute
from tapemill.stages.job import Job
from tapemill.stages.pipeline import Work
from tapemill.stages.tally import WINDOW_STAGES, Summary, Tally

# Set by a caller that shows progress. A flow's parameters must be plain data.
watched: ContextVar[Tally | None] = ContextVar("watched", default=None)


@flow(name="transcribe-archive", persist_result=False)
def transcribe_archive(
    inputs: list[str | Path],
    output: str | Path,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
    from_stage: Stage | None = None,
    until_stage: Stage | None = None,
    root: str | Path | None = None,
) -> Summary:
    """Transcribe the recordings under `inputs` into Parquet tables in `output`.

    `config` is a TOML file or a profile; `settings` overrides it, by `section.key`.
    """
    with Job(load_settings(config, settings), from_stage, until_stage, watched.get()) as job:
        places = [absolute(place) for place in inputs]
        return run_archive(
            job, places, absolute(output), absolute(root) if root else None, _as_task
        )


def _may_pass(_task: object, _run: object, state: State[Any]) -> bool:
    """Our own errors say what the user must do, so trying again would only delay that."""
    return not isinstance(state.data, TapemillError)


@task(cache_policy=NO_CACHE, persist_result=False, retry_condition_fn=_may_pass)
def _stage(work: Any, job: Any, items: Any) -> Any:
    return quote(work(job, items))


def _as_task(stage: Stage, work: Work, job: Job, items: Sequence[Any]) -> Any:
    """A retry repeats nothing that the failed attempt had put in the cache."""
    noun = "window" if stage in WINDOW_STAGES else "recording"
    named = _stage.with_options(
        name=stage,
        task_run_name=f"{stage} {len(items)} {noun}{'s' * (len(items) != 1)}",
        retries=job.settings.run.retries,
        retry_delay_seconds=1,
    )
    return named(work, quote(job), quote(items)).unquote()
