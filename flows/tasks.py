"""Runs one stage on one shard as a Prefect task."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from tapemill.configs.errors import TapemillError
from tapemill.flows.detached import FlowRun
from tapemill.formatting import pluralise
from tapemill.runtime.stage import AnyStage
from tapemill.runtime.stats import unit_name
from tapemill.types import Recording


def _should_retry(_task: object, _run: object, state: State[Any]) -> bool:
    """Says whether to retry. Our own errors tell the user what to do, so they are not retried."""
    return not isinstance(state.data, TapemillError)


@task(cache_policy=NO_CACHE, persist_result=False, retry_condition_fn=_should_retry)
def _stage(work: Any) -> None:
    work()


def run_as_task(
    stage: AnyStage, items: Sequence[Any], work: Callable[[], None], retries: int
) -> None:
    """Runs `work` as a task. A retry repeats nothing that the failed attempt put in the cache."""
    count = len({item.path for item in items} if stage.unit is Recording else items)
    _stage.with_options(
        name=stage.name,
        task_run_name=f"{stage.name} {pluralise(count, unit_name(stage))}",
        retries=retries,
        retry_delay_seconds=1,
    )(work)


def run_without_waiting(
    flow_run: FlowRun, stage: AnyStage, items: Sequence[Any], work: Callable[[], None], retries: int
) -> None:
    """Runs `work` as a task, or directly while the flow run starts. A retry is always a task."""
    if flow_run.starting:
        try:
            return work()
        except Exception as error:
            if isinstance(error, TapemillError) or not retries:
                raise
        retries -= 1
    return flow_run.run(partial(run_as_task, stage, items, work, retries))
