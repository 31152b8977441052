"""What runs on a Dask worker. Its engine stays loaded from shard to shard."""

import importlib.metadata
import logging
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import SettingsContext
from prefect.settings import Profile

from tapemill.configs.errors import RecordingError, TapemillError
from tapemill.configs.settings import Settings
from tapemill.flows.server import check_configured_server
from tapemill.flows.tasks import run_as_task
from tapemill.hashing import digest
from tapemill.runtime.context import RunContext
from tapemill.runtime.runner import run_shard
from tapemill.runtime.shards import Shard
from tapemill.runtime.summary import StageSummary
from tapemill.stages.pipeline import graph
from tapemill.threads import available_cores
from tapemill.types import DecodingCounts, Overrides, Recording, Window


@dataclass(frozen=True)
class JobSpec:
    """What a worker needs to build the run's context for itself."""

    settings: Settings
    from_stage: str | None
    until_stage: str | None
    run_id: str

    def context(self) -> RunContext:
        return RunContext.create(
            graph(),
            self.settings,
            self.from_stage,
            self.until_stage,
            run_task=partial(run_as_task, retries=self.settings.run.retries),
            run_id=self.run_id,
        )


class ShardPayload:
    """This is no dataclass, so that neither Prefect nor Dask searches it for futures."""

    def __init__(self, spec: JobSpec, shard: Shard, failures: Mapping[str, RecordingError]) -> None:
        self.spec, self.shard, self.failures = spec, shard, failures


@dataclass(frozen=True)
class Requirements:
    """What a worker must share with the process that writes the output."""

    release: str
    marker: Path  # a file just made in the cache
    inputs: tuple[str, ...]
    fingerprints: Mapping[Overrides, Mapping[str, str]]  # by a recording's settings, and by stage
    prefect: Any  # Prefect's settings, with its server's address


@dataclass(frozen=True)
class ShardReport:
    stages: tuple[StageSummary, ...]
    decoding: DecodingCounts
    drafts: set[str]
    failures: Mapping[str, RecordingError]


def release() -> str:
    return importlib.metadata.version("tapemill")


def fingerprints(context: RunContext, overrides: Overrides) -> dict[str, str]:
    """Returns a digest of what each stage would put in its keys on this machine."""
    recording = Recording("", "", None, None, overrides=overrides)
    items = {Recording: recording, Window: Window(recording, "", ())}
    return {
        stage.name: digest(stage.version, stage.fingerprint(context, items[stage.unit]))
        for stage in context.selection.stages
        if context.runs(stage, recording) and stage not in context.selection.finishing
    }


def check(spec: JobSpec, required: Requirements) -> int | str:
    """Returns this machine's number of cores, or the reason why it cannot take part."""
    if release() != required.release:
        return f"it has tapemill {release()}, not {required.release}. Install the same release."
    if not required.marker.exists():
        folder = required.marker.parent
        return f"it does not see the cache in {folder}. Give --cache a shared folder."
    try:
        with (
            spec.context() as context,
            SettingsContext(profile=Profile(name="dask"), settings=required.prefect),
        ):
            for location in required.inputs:
                try:
                    context.filesystem.stat(location)
                except OSError:
                    return f"it does not see {location}. Mount the inputs at the same path there."
            try:
                check_configured_server()
            except TapemillError:
                return "it cannot reach the Prefect server. Set PREFECT_API_URL to one that it can."
            for overrides, wanted in required.fingerprints.items():
                context.check(spec.settings.overridden(overrides))
                own = fingerprints(context, overrides)
                if other := [name for name, each in wanted.items() if own.get(name) != each]:
                    advice = "Give it the same files and --engine."
                    return f"its weights or engine for {other[0]} differ. {advice}"
    except TapemillError as error:
        return str(error)
    return available_cores()


def run(payload: ShardPayload) -> ShardReport:
    with payload.spec.context() as context:
        context.failures.update(payload.failures)
        run_shard(context, payload.shard)
    stages = context.stats.by_stage(context.graph.stages)
    return ShardReport(stages, context.stats.decoding, context.stats.drafts, context.failures)


shard_task = task(name="shard", cache_policy=NO_CACHE, persist_result=False)(run)


def dask_setup(worker: object) -> None:
    """Dask calls this in the workers that tapemill starts, which share the user's terminal."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the run closes them itself
    logging.disable(logging.CRITICAL)
