"""Runs shards on Dask. Workers fill the shared cache; only this process writes the output."""

import contextlib
import logging
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Self

import distributed
from prefect.settings import get_current_settings
from prefect_dask.task_runners import DaskTaskRunner

from tapemill.configs.errors import RunError
from tapemill.flows import worker
from tapemill.formatting import pluralise
from tapemill.runtime.context import RunContext
from tapemill.runtime.plan import plan
from tapemill.runtime.shards import Shard
from tapemill.types import Recording

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 15
_DESERTED_SECONDS = 120  # how long to wait for a worker, when there is none


class DaskExecutor:
    """Connects only when there is work, so a night without new files starts no worker."""

    workers = threads = 1

    def __init__(self, context: RunContext, inputs: Sequence[str]) -> None:
        self._context, self._inputs, self._address = context, inputs, str(context.settings.run.dask)
        self._stack = contextlib.ExitStack()
        self._running: dict[Any, tuple[Shard, int]] = {}  # with its attempt's number, by future
        self._warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, recordings: Sequence[Recording]) -> None:
        self._runner = self._connect()
        cores = self._check_workers(self._runner.client, recordings)
        hosts = Counter(address.rpartition(":")[0] for address in cores)
        share = min(count // hosts[address.rpartition(":")[0]] for address, count in cores.items())
        self.workers = len(cores)
        self.threads = self._context.settings.engine.threads or max(share, 1)
        workers, threads = pluralise(self.workers, "worker"), pluralise(self.threads, "thread")
        log.info("Dask has %s of %s.", workers, threads)

    @property
    def capacity(self) -> int:
        return self.workers

    @property
    def running(self) -> int:
        return len(self._running)

    def submit(self, shard: Shard, attempt: int = 0) -> None:
        failed, noun = self._context.failures, type(shard[0]).__name__.lower()
        failures = {item.path: failed[item.path] for item in shard if item.path in failed}
        task = worker.shard_task.with_options(
            task_run_name=f"shard of {pluralise(len(shard), noun)}"
        )
        payload = worker.ShardPayload(self._spec(), shard, failures)
        self._running[self._runner.submit(task, {"payload": payload})] = shard, attempt

    def wait(self) -> Iterator[Shard]:
        context = self._context
        context.stats.activity = "shards"
        for future in self._finished(self._runner.client, list(self._running)):
            shard, attempt = self._running.pop(future)
            try:
                report: worker.ShardReport = future.result()  # `wait` would hide a worker's death
            except distributed.KilledWorker as error:
                if attempt >= context.settings.run.retries:
                    raise RunError(
                        "Dask workers keep dying on one shard, perhaps for lack of memory. "
                        "Start them with --memory-limit 0, or lower --batch-size."
                    ) from error
                self.submit(shard, attempt + 1)
                continue
            context.stats.add_worker(report.stages, report.decoding)
            context.stats.drafts.update(report.drafts)
            context.failures.update(report.failures)
            self._check_results(shard)
            yield shard

    def _spec(self) -> worker.JobSpec:
        """Names the cache's folder, as its default lies in a home that differs between machines."""
        context, selection = self._context, self._context.selection
        fixed = [("cache.dir", context.cache.folder), ("engine.threads", self.threads)]
        settings = context.settings.overridden(fixed)
        return worker.JobSpec(settings, selection.from_stage, selection.until_stage, context.run_id)

    def _check_results(self, shard: Shard) -> None:
        if not self._warned and (undone := plan(self._context, shard)):
            self._warned = True
            log.warning(
                "A Dask worker's results of `%s` are not in %s, so this process computes them "
                "again. Check that all machines share that folder, and that nothing empties it.",
                undone[-1].stage.name,
                self._context.cache.folder,
            )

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

    def _check_workers(
        self, client: distributed.Client, recordings: Sequence[Recording]
    ) -> dict[str, int]:
        """Returns each worker's number of cores by its address, or refuses one that is unfit."""
        context = self._context
        marker = context.cache.folder / f".{secrets.token_hex(8)}.tmp"
        settings = {each.overrides: context.settings_of(each) for each in recordings}
        by_models = {(s.model, s.engine, s.speakers.diarize): own for own, s in settings.items()}
        required = worker.Requirements(
            worker.release(),
            marker,
            tuple(self._inputs),
            {own: worker.fingerprints(context, own) for own in by_models.values()},
            get_current_settings(),
        )
        with context.cache.writing():
            context.cache.folder.mkdir(parents=True, exist_ok=True)
            marker.touch()
        try:
            answers = client.run(worker.check, self._spec(), required, on_error="return")
        except Exception as error:  # a worker that cannot even unpack the question
            answers = {f"at {self._address}": error}
        finally:
            marker.unlink(missing_ok=True)
        for address, answer in answers.items():
            if not isinstance(answer, int):
                cause = (
                    answer
                    if isinstance(answer, str)
                    else f"it lacks tapemill {required.release} ({answer!r}). Install that there."
                )
                raise RunError(f"Dask worker {address} cannot take part: {cause}")
        return dict(answers)

    def _finished(self, client: distributed.Client, futures: Sequence[Any]) -> list[Any]:
        """Waits until some futures are done. Dask itself moves a dead worker's shard to another."""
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
