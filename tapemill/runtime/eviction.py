"""Keeps the cache near its limit, between shards, sparing the work in flight."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from tapemill.runtime import inventory
from tapemill.runtime.cache import Kind
from tapemill.runtime.context import RunContext
from tapemill.runtime.inventory import LARGE, SMALL
from tapemill.runtime.shards import ShardScheduler
from tapemill.stages import windows
from tapemill.stages.audio import stage as audio

log = logging.getLogger(__name__)

_COUNTING_SHARE = 200  # counting a kind may take one part in so many of a run's time
_QUICK_SECONDS = 0.05  # a count this quick is made after every shard


class Evictor:
    def __init__(self, context: RunContext) -> None:
        self._context, self._limit = context, context.settings.cache.limit
        self._sizes: dict[Kind, int] = {}
        self._due: dict[Kind, float] = {}
        self._told = False

    def trim(self, scheduler: ShardScheduler) -> None:
        if self._limit is None:
            return
        size = sum(self._size(kind, last=not scheduler.unfinished) for kind in (*LARGE, *SMALL))
        excess = size - self._limit
        contents = {recording.content_hash for recording in scheduler.recordings}
        for kind in (*LARGE, *SMALL):
            if excess <= 0:
                return
            spared = contents | set(
                _unfinished(scheduler) if kind in LARGE else self._windows_of(scheduler)
            )
            files = sorted(inventory.files(self._context.cache.folder, kind))
            spare = [file for file in files if file.owner not in spared and not file.being_written]
            excess += inventory.total(files) - self._sizes[kind]
            self._sizes[kind] = inventory.total(files)
            # Work in flight comes on top of the limit, or one long recording would evict all else.
            excess -= inventory.total(files) - inventory.total(spare)
            for file in spare:
                if excess > 0:
                    self._evict(kind, file)
                    excess -= file.size

    def _size(self, kind: Kind, last: bool) -> int:
        """A kind with very many entries takes long to count, and so is counted less often."""
        if (started := time.monotonic()) >= self._due.get(kind, 0) or last:
            self._sizes[kind] = inventory.total(inventory.files(self._context.cache.folder, kind))
            took = time.monotonic() - started
            self._due[kind] = started + _COUNTING_SHARE * took * (took > _QUICK_SECONDS)
        return self._sizes[kind]

    def _evict(self, kind: Kind, file: inventory.File) -> None:
        with contextlib.suppress(OSError):
            Path(file.path).unlink()
        self._sizes[kind] -= file.size
        if kind == "encode" and not self._told and self._limit is not None:
            self._told = True
            limit = self._limit.human_readable(decimal=True)
            log.info("The cache is at cache.limit (%s), so older features make way.", limit)

    def _windows_of(self, scheduler: ShardScheduler) -> Iterator[str]:
        """`export` has yet to read the results of all of these."""
        context = self._context
        for recording in scheduler.recordings:
            if recording.path not in context.failures and audio.stored(
                context, audio.first_channel(context, recording)
            ):
                for channel in audio.channels(context, recording):
                    yield from (window.key for window in windows.stored(context, channel) or ())


def _unfinished(scheduler: ShardScheduler) -> Iterator[str]:
    return (each.key for window in scheduler.windows.values() for each in (window, *window.voters))
