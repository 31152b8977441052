"""`tapemill.run`: the archive flow, with a Prefect server started for it if need be."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tapemill.configs.loading import load_settings
from tapemill.configs.settings import Settings
from tapemill.flows.server import Server
from tapemill.stages.discovery import absolute
from tapemill.stages.tally import Summary, Tally

Place = str | os.PathLike[str]


def run(
    inputs: Place | Sequence[Place],
    output: Place,
    *,
    config: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    from_stage: str | None = None,
    until_stage: str | None = None,
    root: Place | None = None,
    **flags: Any,
) -> Summary:
    """Transcribe the recordings under `inputs` into Parquet tables in `output`.

    `flags` are those of `tapemill run` as keywords, such as `model="small"` and `batch_size=8`.
    `settings` is its `--set`, keyed by `section.key`. A recording that fails raises nothing: it
    gets a `failed` row, and is listed in the summary's `failures`.
    """
    places = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    chosen = load_settings(config, settings, **flags)
    return run_watched(places, output, chosen, from_stage, until_stage, root, Tally())


def run_watched(
    inputs: Sequence[Place],
    output: Place,
    settings: Settings,
    from_stage: Any,
    until_stage: Any,
    root: Place | None,
    tally: Tally,
) -> Summary:
    places = [absolute(place) for place in inputs]
    with Server() as server:  # while it starts, the slow imports are done and the model is found
        from tapemill.stages.archive import check_inputs
        from tapemill.stages.job import Job

        check_inputs(places)
        with Job(settings, from_stage, until_stage) as job:
            job.check_model()
        with server.connect(quiet=True):
            from tapemill.flows.archive import transcribe_archive, watched

            token = watched.set(tally)
            try:
                return transcribe_archive(
                    [str(place) for place in places],
                    str(absolute(output)),
                    settings=settings.model_dump(mode="json", exclude_defaults=True),
                    from_stage=from_stage,
                    until_stage=until_stage,
                    root=str(absolute(root)) if root else None,
                )
            finally:
                watched.reset(token)
