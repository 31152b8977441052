"""Keeps the cache near its limit, between shards, sparing the work in flight."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from tapemill.stages import audio, inventory, windows
from tapemill.stages.backlog import Backlog
from tapemill.stages.inventory import LARGE, SMALL
from tapemill.stages.job import Job

log = logging.getLogger(__name__)

_COUNTING_SHARE = 100  # counting may take one part in so many of a run's time
_QUICK_SECONDS = 0.05  # a count this quick is made after every shard


class Evictor:
    def __init__(self, job: Job) -> None:
        self._job, self._limit = job, job.settings.cache.limit
        self._due, self._told = 0.0, False

    def trim(self, backlog: Backlog) -> None:
        """A large cache takes long to count, so it is trimmed less often, and always at the end."""
        started = time.monotonic()
        if self._limit is None or (started < self._due and backlog.unfinished):
            return
        found = {
            kind: list(inventory.files(self._job.cache.folder, kind)) for kind in (*LARGE, *SMALL)
        }
        took = time.monotonic() - started
        self._due = started + _COUNTING_SHARE * took * (took > _QUICK_SECONDS)
        if sum(map(inventory.total, found.values())) <= self._limit:
            return
        contents = {recording.content_hash for recording in backlog.recordings}
        unfinished = contents | {
            each.key for w in backlog.windows.values() for each in (w, *w.voters)
        }
        unexported = contents | set(self._windows_of(backlog))
        spare = [
            (kind, file)
            for kind, files in found.items()
            for file in sorted(files)
            if file.owner not in (unfinished if kind in LARGE else unexported)
            and not file.being_written
        ]
        # Work in flight comes on top of the limit, or one long recording would evict all else.
        excess = inventory.total(file for _, file in spare) - self._limit
        for kind, file in spare:
            if excess <= 0:
                return
            with contextlib.suppress(OSError):
                Path(file.path).unlink()
            excess -= file.size
            if kind == "encode" and not self._told:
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
