"""Where shards run: in this process, or behind the same interface on a cluster."""

import contextvars
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol, Self

from tapemill.runtime.context import RunContext
from tapemill.runtime.runner import run_shard
from tapemill.runtime.shards import Shard
from tapemill.threads import cancelled_by
from tapemill.types import Recording


class ShardExecutor(Protocol):
    workers: int  # shards of one kind that can run at once
    threads: int  # in each worker

    def start(self, recordings: Sequence[Recording]) -> None:
        """Gets ready for these recordings, and sets `workers` and `threads`."""

    @property
    def capacity(self) -> int:
        """The most shards that should be out at once."""

    @property
    def running(self) -> int:
        """The number of shards that were submitted and have not come back."""

    def submit(self, shard: Shard) -> None: ...

    def wait(self) -> Iterator[Shard]:
        """Yields finished shards. Their results are in the cache and their figures in `stats`."""


class LocalExecutor:
    """Runs shards of windows one after another, and beside them shards of recordings.

    So the engine has work while files are read, and while the caller exports.
    """

    workers = 1

    def __init__(self, context: RunContext) -> None:
        self._context, self.threads = context, context.threads
        self.capacity = min(2, self.threads)
        self._submitted: dict[Future[None], Shard] = {}  # oldest first
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        wait(self._submitted)

    def start(self, recordings: Sequence[Recording]) -> None:
        """Does nothing, as the threads start when they are first used."""

    @property
    def running(self) -> int:
        return len(self._submitted)

    def submit(self, shard: Shard) -> None:
        done, kind = Future[None](), type(shard[0])
        before = [future for future, each in self._submitted.items() if type(each[0]) is kind]

        def run() -> None:
            try:
                for future in before:
                    future.result()
                with cancelled_by(self._stop):
                    run_shard(self._context, shard)
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        # A daemon, so that a second Ctrl-C need not wait for a read that hangs.
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
        self._submitted[done] = shard

    def wait(self) -> Iterator[Shard]:
        """Raises a shard's error only after the shards before it, so that their work is stored."""
        finished = wait(self._submitted, return_when=FIRST_COMPLETED).done
        sound = (each for each in self._submitted if each in finished and not each.exception())
        future = next(sound, next(iter(self._submitted)))
        future.result()
        yield self._submitted.pop(future)
