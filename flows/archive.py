"""The archive flow, in which each stage's work on each shard is a Prefect task."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed
from pydantic import WithJsonSchema

from tapemill.archive.run import run_archive
from tapemill.configs.errors import BusyError
from tapemill.flows.detached import FlowRun, run_detached
from tapemill.flows.parameters import FlowParameters
from tapemill.flows.reporting import FlowReport, logging_notices
from tapemill.flows.server import Server
from tapemill.flows.tasks import run_as_task, run_without_waiting
from tapemill.formatting import pluralise
from tapemill.inputs.paths import output_folder, printable, to_location
from tapemill.runtime.stats import RunStats
from tapemill.runtime.summary import Summary
from tapemill.stages.pipeline import graph

# Prefect's form offers the stages in a list.
StageName = Annotated[str, WithJsonSchema({"type": "string", "enum": graph().names})]

_INPUTS_SHOWN = 100


@flow(name="transcribe-archive", persist_result=False)
def transcribe_archive(
    inputs: list[str | Path],
    output: str | Path,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
    from_stage: StageName | None = None,
    until_stage: StageName | None = None,
) -> Summary:
    """Transcribe the recordings under `inputs` into Parquet tables in `output`.

    `config` is a TOML file or a profile; `settings` overrides it, by `section.key`.
    """
    locations = list(map(str, inputs))
    given = FlowParameters(locations, str(output), config, settings or {}, from_stage, until_stage)
    return _run(given, RunStats())


@flow(name="transcribe-archive", persist_result=False)
def scheduled_archive(
    inputs: list[str],
    output: str,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
    from_stage: StageName | None = None,
    until_stage: StageName | None = None,
) -> Summary | State[Any]:
    """Transcribe what is new or changed. The run is skipped if an earlier one is still at work.

    Args:
        inputs: Files, folders or s3:// prefixes.
        output: The folder for the tables.
        config: A TOML file or a profile.
        settings: Overrides, by section.key.
        from_stage: Recompute this stage and the stages that depend on it.
        until_stage: Run only this stage and the stages that it needs.
    """
    given = FlowParameters(inputs, output, config, settings or {}, from_stage, until_stage)
    try:
        summary = _run(given, RunStats())
    except BusyError:
        return Completed(name="Skipped", message=f"An earlier run is still writing to {output}.")
    if summary.failures and given.load_settings().run.fail_flow:
        return Failed(message=f"{pluralise(len(summary.failures), 'recording')} failed.")
    return summary


@dataclass(frozen=True)
class _LocalBody:
    call: Callable[[], Summary]

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Pickles as None. Prefect sends the flow with each Dask task, which needs none of this."""
        return type(None), ()


def run_flow(parameters: FlowParameters, stats: RunStats, server: Server) -> Summary:
    """Runs the flow for a caller in this process, who may watch `stats` meanwhile.

    Prefect's parameters must be JSON in UTF-8, of at most 512 KiB. So Prefect gets a copy to show,
    and the work takes the caller's own.
    """

    def work(flow_run: FlowRun) -> Summary:
        if server.is_private and not parameters.load_settings().run.dask:
            return _run_at_once(parameters, stats, flow_run)
        return flow_run.run(partial(_run, parameters, stats))

    return run_detached(server, lambda body: _call_flow(parameters, body), work)


def _call_flow(parameters: FlowParameters, body: Callable[[], Summary]) -> None:
    local = _LocalBody(body)

    @flow(name="transcribe-archive", persist_result=False)
    def transcribe_archive(
        inputs: list[str],
        output: str,
        config: str | None,
        settings: dict[str, Any],
        from_stage: str | None,
        until_stage: str | None,
    ) -> Summary:
        """Transcribe the recordings under `inputs` into Parquet tables in `output`."""
        return local.call()

    shown: dict[str, Any] = {
        "inputs": list(map(printable, parameters.inputs[:_INPUTS_SHOWN])),
        "output": printable(parameters.output),
    }
    transcribe_archive(**parameters.for_prefect() | shown)


def _run(parameters: FlowParameters, stats: RunStats) -> Summary:
    with FlowReport(stats) as report:
        summary = _run_stages(parameters, stats, run_as_task)
        report.summary(summary)
        return summary


def _run_at_once(parameters: FlowParameters, stats: RunStats, flow_run: FlowRun) -> Summary:
    """Starts before the flow run does, and reports nothing, as a private server has no pages."""
    return _run_stages(parameters, stats, partial(run_without_waiting, flow_run))


def _run_stages(parameters: FlowParameters, stats: RunStats, run: Callable[..., None]) -> Summary:
    with logging_notices(), contextlib.ExitStack() as stack:
        settings = parameters.load_settings()
        run_task = partial(run, retries=settings.run.retries)
        context = stack.enter_context(parameters.context(settings, stats=stats, run_task=run_task))
        inputs, executor = list(map(to_location, parameters.inputs)), None
        if settings.run.dask:
            from tapemill.flows.cluster import DaskExecutor

            executor = stack.enter_context(DaskExecutor(context, inputs))
        out = output_folder(parameters.output)
        return run_archive(context, inputs, out, parameters.command(), executor)
