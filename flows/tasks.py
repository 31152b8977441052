"""Calls a stage as a Prefect task."""

from collections.abc import Sequence
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.utilities.annotations import quote

from tapemill.configs.errors import TapemillError
from tapemill.configs.settings import Stage
from tapemill.formatting import pluralise
from tapemill.runtime.context import RunContext
from tapemill.runtime.stats import WINDOW_STAGES
from tapemill.stages.pipeline import Work


def _may_pass(_task: object, _run: object, state: State[Any]) -> bool:
    """Our own errors say what the user must do, so trying again would only delay that."""
    return not isinstance(state.data, TapemillError)


@task(cache_policy=NO_CACHE, persist_result=False, retry_condition_fn=_may_pass)
def _stage(work: Any, context: Any, items: Any) -> Any:
    return quote(work(context, items))


def as_task(stage: Stage, work: Work, context: RunContext, items: Sequence[Any]) -> Any:
    """A retry repeats nothing that the failed attempt had put in the cache."""
    noun = "window" if stage in WINDOW_STAGES else "recording"
    named = _stage.with_options(
        name=stage,
        task_run_name=f"{stage} {pluralise(len(items), noun)}",
        retries=context.settings.run.retries,
        retry_delay_seconds=1,
    )
    return named(work, quote(context), quote(items)).unquote()
