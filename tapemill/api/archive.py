"""`tapemill.run`: the archive flow, with a Prefect server started for it if need be."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tapemill.api.progress import Progress, reporting
from tapemill.configs.errors import RunError
from tapemill.configs.loading import Name, find_config, load_settings, overrides
from tapemill.flows.parameters import FlowParameters, check_extras
from tapemill.flows.server import Server
from tapemill.inputs.paths import output_folder, to_location
from tapemill.runtime.stats import RunStats
from tapemill.runtime.summary import Summary


def run(
    inputs: Name | Sequence[Name],
    output: Name,
    *,
    config: Name | None = None,
    settings: Mapping[str, Any] | None = None,
    from_stage: str | None = None,
    until_stage: str | None = None,
    progress: Progress | None = None,
    dry_run: bool = False,
    **flags: Any,
) -> Summary:
    """Transcribe the recordings under `inputs` into Parquet tables in `output`.

    `flags` are those of `tapemill run` as keywords, such as `model="small"` and `batch_size=8`.
    `settings` is its `--set`, keyed by `section.key`. A recording that fails raises nothing: it
    gets a `failed` row, and is listed in the summary's `failures`.

    `progress` is called from another thread with the seconds of audio done and in all. With
    `dry_run`, it prints what it would do, and returns that as the summary's `plan`.
    """
    places = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    parameters = prepare(places, output, config, settings, from_stage, until_stage, **flags)
    if dry_run:
        from tapemill.api.dry_run import print_dry_run

        return print_dry_run(parameters)
    with reporting(stats := RunStats(), progress):
        return run_with_stats(parameters, stats)


def prepare(
    inputs: Sequence[Name],
    output: Name,
    config: Name | None,
    settings: Mapping[str, Any] | None,
    from_stage: str | None,
    until_stage: str | None,
    **flags: Any,
) -> FlowParameters:
    """Validates a run's options, and returns them with absolute paths."""
    check_extras(load_settings(config, settings, **flags))
    return FlowParameters(
        [to_location(place) for place in inputs],
        str(output_folder(output)),
        None if config is None else str(find_config(config)),
        overrides(settings, **flags),
        from_stage,
        until_stage,
    )


def check(parameters: FlowParameters, for_schedule: bool = False) -> None:
    """Refuses what is wrong before there is a flow run or an output folder."""
    from tapemill.archive import checks

    inputs, out = parameters.inputs, Path(parameters.output)
    with parameters.context() as context:
        # The run meets a drive that is away again, and then leaves a row in `runs` for `check`.
        with contextlib.suppress(*[] if for_schedule or checks.is_first_run(out) else [RunError]):
            checks.check_inputs(context, inputs, out)
        checks.check_before_scan(context, out)
        if for_schedule:
            checks.check_new_recordings(context, inputs, out, parameters.command())


def run_with_stats(parameters: FlowParameters, stats: RunStats) -> Summary:
    """Runs the flow, and counts its progress in `stats`."""
    with Server() as server:
        check(parameters)  # the server starts meanwhile, and takes longer
        with server.connect(quiet=True, wait=False):
            from tapemill.flows.archive import run_flow

            return run_flow(parameters, stats, server)
