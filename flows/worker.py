"""What runs on a Dask worker. Its engine stays loaded from shard to shard."""

import importlib.metadata
import logging
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import SettingsContext
from prefect.settings import Profile

from tapemill.configs.errors import RecordingError, TapemillError
from tapemill.configs.settings import Settings
from tapemill.flows.server import reach_configured
from tapemill.flows.tasks import as_task
from tapemill.model.decoding.counts import DecodingCounts
from tapemill.model.threads import available_cores
from tapemill.runtime.context import RunContext
from tapemill.runtime.stats import StageSummary
from tapemill.stages.pipeline import Shard, run_shard


@dataclass(frozen=True)
class JobSpec:
    """A job in a form that can travel."""

    settings: Settings
    from_stage: str | None
    until_stage: str
    run_id: str

    def context(self) -> RunContext:
        return RunContext(self.settings, self.from_stage, self.until_stage, run_id=self.run_id)


class ShardPayload:
    """No dataclass, so that neither Prefect nor Dask takes it apart in search of futures."""

    def __init__(self, order: JobSpec, shard: Shard) -> None:
        self.order, self.shard = order, shard


@dataclass(frozen=True)
class Expected:
    """What a worker must share with the process that writes the output."""

    release: str
    mark: Path  # a file just made in the cache
    inputs: tuple[str, ...]
    model: tuple[str, ...]
    prefect: Any  # Prefect's settings, with its server's address


@dataclass(frozen=True)
class Done:
    stages: tuple[StageSummary, ...]
    decoding: DecodingCounts
    failures: Mapping[str, RecordingError]
    second_windows: int


def release() -> str:
    return importlib.metadata.version("tapemill")


def identity(context: RunContext) -> tuple[str, ...]:
    return context.engine.identity, *context.engine.checkpoint.digests


def check(order: JobSpec, expected: Expected) -> int | str:
    """This machine's cores, or why it cannot take part."""
    if release() != expected.release:
        return f"it has tapemill {release()}, not {expected.release}. Install the same release."
    if not expected.mark.exists():
        return f"it does not see the cache in {expected.mark.parent}. Give --cache a shared folder."
    try:
        with (
            order.context() as context,
            SettingsContext(profile=Profile(name="dask"), settings=expected.prefect),
        ):
            for place in expected.inputs:
                try:
                    context.filesystem.stat(place)
                except OSError:
                    return f"it does not see {place}. Mount the inputs at the same path there."
            try:
                reach_configured()
            except TapemillError:
                return "it cannot reach the Prefect server. Set PREFECT_API_URL to one that it can."
            context.check_model()
            if identity(context) != expected.model:
                return "its weights or engine differ. Give it the same checkpoint and --engine."
    except TapemillError as error:
        return str(error)
    return available_cores()


def run(parcel: ShardPayload) -> Done:
    with parcel.order.context() as context:
        run_shard(context, parcel.shard, as_task)
    return Done(
        context.stats.by_stage(),
        context.stats.decoding,
        context.failures,
        context.stats.second_windows,
    )


shard_task = task(name="shard", cache_policy=NO_CACHE, persist_result=False)(run)


def dask_setup(worker: object) -> None:
    """Dask calls this in the workers that tapemill starts, which share the user's terminal."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the run closes them itself
    logging.disable(logging.CRITICAL)
