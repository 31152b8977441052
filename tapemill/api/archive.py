"""`tapemill.run`: the archive flow, with a Prefect server started for it if need be."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import Name, find_config, load_settings, overrides
from tapemill.flows.server import Server
from tapemill.inputs.paths import output_folder, printable, to_location
from tapemill.runtime.stats import RunStats, Summary

if TYPE_CHECKING:
    from tapemill.runtime.context import RunContext


@dataclass(frozen=True)
class Parameters:
    """Those of the flow. Files are named, not read, so that each scheduled run reads them anew."""

    inputs: list[str]
    output: str
    config: str | None
    settings: dict[str, Any]
    from_stage: str | None
    until_stage: str | None

    def context(self) -> "RunContext":
        from tapemill.runtime.context import RunContext

        return RunContext(
            load_settings(self.config, self.settings), self.from_stage, self.until_stage
        )


def run(
    inputs: Name | Sequence[Name],
    output: Name,
    *,
    config: Name | None = None,
    settings: Mapping[str, Any] | None = None,
    from_stage: str | None = None,
    until_stage: str | None = None,
    **flags: Any,
) -> Summary:
    """Transcribe the recordings under `inputs` into Parquet tables in `output`.

    `flags` are those of `tapemill run` as keywords, such as `model="small"` and `batch_size=8`.
    `settings` is its `--set`, keyed by `section.key`. A recording that fails raises nothing: it
    gets a `failed` row, and is listed in the summary's `failures`.
    """
    places = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return run_watched(
        prepare(places, output, config, settings, from_stage, until_stage, **flags), RunStats()
    )


def prepare(
    inputs: Sequence[Name],
    output: Name,
    config: Name | None,
    settings: Mapping[str, Any] | None,
    from_stage: str | None,
    until_stage: str | None,
    **flags: Any,
) -> Parameters:
    if load_settings(config, settings, **flags).run.dask and not importlib.util.find_spec(
        "prefect_dask"
    ):
        raise UsageError("--dask needs prefect-dask. Install tapemill with its `dask` extra.")
    return Parameters(
        [to_location(place) for place in inputs],
        str(output_folder(output)),
        None if config is None else str(find_config(config)),
        overrides(settings, **flags),
        from_stage,
        until_stage,
    )


def check(parameters: Parameters) -> None:
    """Refuse what is wrong before there is a flow run or an output folder."""
    from tapemill.archive.run import check_model_early
    from tapemill.archive.scan import check_inputs

    with parameters.context() as context:
        check_inputs(context, parameters.inputs, Path(parameters.output))
        check_model_early(context, Path(parameters.output))


def run_watched(parameters: Parameters, stats: RunStats) -> Summary:
    with Server() as server:
        from tapemill.model import jit

        check(parameters)  # the server starts meanwhile, and takes longer
        jit.warm_up()
        with server.connect(quiet=True):
            from tapemill.flows.archive import Caller, caller, transcribe_archive

            token = caller.set(Caller(stats, parameters.inputs, parameters.output))
            shown: dict[str, Any] = {
                "inputs": list(map(printable, parameters.inputs[:100])),
                "output": printable(parameters.output),
            }
            try:
                summary: Summary = transcribe_archive(**asdict(parameters) | shown)
            finally:
                caller.reset(token)
    return summary
