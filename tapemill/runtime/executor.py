"""Where shards run: in this process, or behind the same interface on a cluster."""

from collections.abc import Iterator
from typing import Protocol

from tapemill.runtime.context import RunContext
from tapemill.runtime.runner import run_shard
from tapemill.runtime.shards import Shard


class ShardExecutor(Protocol):
    workers: int  # shards that can run at once
    threads: int  # in each worker

    def start(self) -> None:
        """Gets ready, and sets `workers` and `threads`. It is called only if there is work."""

    @property
    def running(self) -> int:
        """The number of shards that were submitted and have not come back."""

    def submit(self, shard: Shard) -> None: ...

    def wait(self) -> Iterator[Shard]:
        """Yields finished shards. Their results are in the cache and their figures in `stats`."""


class LocalExecutor:
    workers = 1

    def __init__(self, context: RunContext) -> None:
        self._context, self.threads = context, context.threads
        self._submitted: list[Shard] = []

    def start(self) -> None:
        """Does nothing, as the threads start when they are first used."""

    @property
    def running(self) -> int:
        return len(self._submitted)

    def submit(self, shard: Shard) -> None:
        self._submitted.append(shard)

    def wait(self) -> Iterator[Shard]:
        shard = self._submitted.pop(0)
        run_shard(self._context, shard)
        yield shard
