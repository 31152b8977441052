"""The archive flow: the pipeline, with each call of a stage as a Prefect task."""

import contextlib
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

from tapemill.archive.run import run_archive
from tapemill.configs.errors import BusyError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import Stage
from tapemill.flows.reporting import Report
from tapemill.flows.tasks import as_task
from tapemill.inputs.paths import output_folder, to_location
from tapemill.runtime.context import RunContext
from tapemill.runtime.stats import RunStats, Summary
from tapemill.stages.pipeline import Spread, Work, in_this_process


@dataclass(frozen=True)
class Caller:
    """What cannot be a flow's parameter: those are JSON in UTF-8, of at most 512 KiB."""

    stats: RunStats
    inputs: Sequence[str]
    output: str


caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


@flow(name="transcribe-archive", persist_result=False)
def transcribe_archive(
    inputs: list[str | Path],
    output: str | Path,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
    from_stage: Stage | None = None,
    until_stage: Stage | None = None,
) -> Summary:
    """Transcribe the recordings under `inputs` into Parquet tables in `output`.

    `config` is a TOML file or a profile; `settings` overrides it, by `section.key`.
    """
    return _run(inputs, output, config, settings, from_stage, until_stage)


@flow(name="transcribe-archive", persist_result=False)
def scheduled_archive(
    inputs: list[str],
    output: str,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
    from_stage: Stage | None = None,
    until_stage: Stage | None = None,
) -> Summary | State[Any]:
    """Transcribe what is new or changed. While an earlier run is at work, this one is skipped.

    Args:
        inputs: Files, folders or s3:// prefixes.
        output: The folder for the tables.
        config: A TOML file or a profile.
        settings: Overrides, by section.key.
        from_stage: Recompute this stage and the later ones.
        until_stage: Stop after this stage.
    """
    try:
        return _run(inputs, output, config, settings, from_stage, until_stage)
    except BusyError:
        return Completed(name="Skipped", message=f"An earlier run is still writing to {output}.")


def _run(
    inputs: Sequence[str | Path],
    output: str | Path,
    config: str | None,
    settings: dict[str, Any] | None,
    from_stage: Stage | None,
    until_stage: Stage | None,
) -> Summary:
    with contextlib.ExitStack() as stack:
        stats = RunStats()
        if near := caller.get():
            stats, inputs, output = near.stats, near.inputs, near.output
        report = stack.enter_context(Report(stats))
        context = stack.enter_context(
            RunContext(load_settings(config, settings), from_stage, until_stage, stats)
        )
        places = [to_location(place) for place in inputs]

        def call(stage: Stage, work: Work, context: RunContext, items: Sequence[Any]) -> Any:
            report.progress()
            return as_task(stage, work, context, items)

        spread: Spread = in_this_process
        if context.settings.run.dask and "mel" in context.stages:
            from tapemill.flows.cluster import Cluster

            spread = stack.enter_context(Cluster(context, places)).spread
        summary = run_archive(context, places, output_folder(output), call, spread)
        report.summary(summary)
        return summary
