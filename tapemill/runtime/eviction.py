"""Keeps the cache near its limit, between shards, sparing the work in flight."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from tapemill.runtime import inventory
from tapemill.runtime.cache import Kind
from tapemill.runtime.context import Job
from tapemill.runtime.inventory import LARGE, SMALL
from tapemill.runtime.shards import Backlog
from tapemill.stages import windows
from tapemill.stages.audio import stage as audio

log = logging.getLogger(__name__)

_COUNTING_SHARE = 200  # counting a kind may take one part in so many of a run's time
_QUICK_SECONDS = 0.05  # a count this quick is made after every shard


class Evictor:
    def __init__(self, job: Job) -> None:
        self._job, self._limit = job, job.settings.cache.limit
        self._sizes: dict[Kind, int] = {}
        self._due: dict[Kind, float] = {}
        self._told = False

    def trim(self, backlog: Backlog) -> None:
        if self._limit is None:
            return
        size = sum(self._size(kind, last=not backlog.unfinished) for kind in (*LARGE, *SMALL))
        excess = size - self._limit
        contents = {recording.content_hash for recording in backlog.recordings}
        for kind in (*LARGE, *SMALL):
            if excess <= 0:
                return
            spared = contents | set(
                _unfinished(backlog) if kind in LARGE else self._windows_of(backlog)
            )
            files = sorted(inventory.files(self._job.cache.folder, kind))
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
            self._sizes[kind] = inventory.total(inventory.files(self._job.cache.folder, kind))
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

    def _windows_of(self, backlog: Backlog) -> Iterator[str]:
        """`export` has yet to read the results of all of these."""
        job = self._job
        for recording in backlog.recordings:
            if recording.path not in job.failures and audio.stored(
                job, audio.first_channel(job, recording)
            ):
                for channel in audio.channels(job, recording):
                    yield from (window.key for window in windows.stored(job, channel) or ())


def _unfinished(backlog: Backlog) -> Iterator[str]:
    return (each.key for window in backlog.windows.values() for each in (window, *window.voters))
