"""Runs shards on Dask. Workers fill the shared cache; only this process writes the output."""

import contextlib
import logging
import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import distributed
from prefect.settings import get_current_settings
from prefect_dask.task_runners import DaskTaskRunner

from tapemill.configs.errors import RunError
from tapemill.flows import worker
from tapemill.formatting import pluralise
from tapemill.runtime.context import RunContext
from tapemill.stages.pipeline import Call, Shard

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 15
_DESERTED_SECONDS = 120  # how long to wait for a worker, when there is none


class Cluster:
    """It connects only when there is work, so a night without new files starts no worker."""

    def __init__(self, context: RunContext, inputs: Sequence[str]) -> None:
        self._context, self._inputs, self._address = context, inputs, str(context.settings.run.dask)
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def spread(self, context: RunContext, shards: Iterable[Shard], _: Call) -> Iterator[Shard]:
        if not context.stats.bytes_to_read:
            yield from shards
            return
        runner = self._connect()
        order = self._check_workers(runner.client)
        running: dict[Any, tuple[Shard, int]] = {}  # with the number of its attempt, by future

        def submit(shard: Shard, attempt: int) -> None:
            named = worker.shard_task.with_options(
                task_run_name=f"shard of {pluralise(len(shard), 'window')}"
            )
            future = runner.submit(named, {"parcel": worker.ShardPayload(order, shard)})
            running[future] = shard, attempt

        def collect() -> Iterator[Shard]:
            context.stats.stage = "shards"
            for future in self._finished(runner.client, list(running)):
                shard, attempt = running.pop(future)
                try:
                    done: worker.Done = future.result()  # `wait` would hide a worker's death
                except distributed.KilledWorker as error:
                    if attempt >= context.settings.run.retries:
                        raise RunError(
                            "Dask workers keep dying on one shard, perhaps for lack of memory. "
                            "Start them with --memory-limit 0, or lower --batch-size."
                        ) from error
                    submit(shard, attempt + 1)
                    continue
                context.stats.absorb(done.stages, done.decoding)
                context.stats.meet(context.window_stages, done.second_windows)
                context.failures.update(done.failures)
                yield shard

        for shard in shards:
            if not shard:
                yield shard
                continue
            while len(running) >= context.workers:
                yield from collect()
            submit(shard, 0)
        while running:
            yield from collect()

    def _connect(self) -> DaskTaskRunner:
        kind, _, count = self._address.partition(":")
        quiet = logging.getLogger("distributed")
        self._stack.callback(quiet.setLevel, quiet.level)
        quiet.setLevel(logging.CRITICAL)
        if kind == "local":
            options = {
                "n_workers": int(count),
                "threads_per_worker": 1,  # one shard at a time; the engine has threads of its own
                "host": "127.0.0.1",
                "dashboard_address": None,
                "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                "memory_limit": 0,  # or Dask pauses and kills workers by their share of memory
                "silence_logs": logging.CRITICAL,
                "preload": ["tapemill.flows.worker"],
            }
            runner = DaskTaskRunner(cluster_kwargs=options)
        else:
            runner = DaskTaskRunner(
                address=self._address, client_kwargs={"timeout": _CONNECT_SECONDS}
            )
        self._stack.enter_context(runner)
        try:
            runner.client.wait_for_workers(int(count) if kind == "local" else 1, _DESERTED_SECONDS)
        except (OSError, ValueError, RuntimeError) as error:
            raise RunError(
                f"--dask {self._address} is out of reach, or has no workers "
                f"({str(error).splitlines()[0]}). "
                "Start its scheduler and workers, or use local:N."
            ) from error
        return runner

    def _check_workers(self, client: distributed.Client) -> worker.JobSpec:
        context = self._context
        mark = context.cache.folder / f".{secrets.token_hex(8)}.tmp"
        with context.cache.writing():
            context.cache.folder.mkdir(parents=True, exist_ok=True)
            mark.touch()
        first = context.redo[0] if context.redo else None
        order = worker.JobSpec(context.settings, first, context.stages[-1], context.run_id)
        expected = worker.Expected(
            worker.release(),
            mark,
            tuple(self._inputs),
            worker.identity(context),
            get_current_settings(),
        )
        try:
            answers = client.run(worker.check, order, expected, on_error="return")
        except Exception as error:  # a worker that cannot even unpack the question
            answers = {f"at {self._address}": error}
        finally:
            mark.unlink(missing_ok=True)
        for address, answer in answers.items():
            if not isinstance(answer, int):
                cause = (
                    answer
                    if isinstance(answer, str)
                    else f"it lacks tapemill {expected.release} ({answer!r}). Install that there."
                )
                raise RunError(f"Dask worker {address} cannot take part: {cause}")
        hosts = Counter(address.rpartition(":")[0] for address in answers)
        share = min(
            cores // hosts[address.rpartition(":")[0]] for address, cores in answers.items()
        )
        context.workers, context.threads = (
            len(answers),
            context.settings.engine.threads or max(share, 1),
        )
        log.info(
            "Dask has %s of %s.",
            pluralise(context.workers, "worker"),
            pluralise(context.threads, "thread"),
        )
        return replace(
            order, settings=context.settings.overridden([("engine.threads", context.threads)])
        )

    def _finished(self, client: distributed.Client, futures: Sequence[Any]) -> list[Any]:
        """Waits for at least one. Dask itself moves the shard of a dead worker to another."""
        deserted = time.monotonic()
        while not (done := [future for future in futures if future.wrapped_future.done()]):
            time.sleep(0.1)
            with contextlib.suppress(OSError, RuntimeError):
                if time.monotonic() > deserted + 5 and client.nthreads():
                    deserted = time.monotonic()
            if time.monotonic() > deserted + _DESERTED_SECONDS:
                break
        if not done or any(future.wrapped_future.cancelled() for future in done):
            raise RunError(
                f"--dask {self._address} has lost its scheduler or all its workers. "
                "Start them and run again; what is done is kept."
            )
        return done
