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


class Evictor:
    def __init__(self, job: Job) -> None:
        self._job, self._limit = job, job.settings.cache.limit
        self._small, self._recount_at, self._told = 0, 0.0, False

    def trim(self, backlog: Backlog) -> None:
        if self._limit is None:
            return
        folder = self._job.cache.folder
        large = {kind: list(inventory.files(folder, kind)) for kind in LARGE}
        started = time.monotonic()
        if started >= self._recount_at or not backlog.unfinished:  # there may be millions of these
            self._small = sum(inventory.total(inventory.files(folder, kind)) for kind in SMALL)
            self._recount_at = started + _COUNTING_SHARE * (time.monotonic() - started)
        excess = self._small + sum(map(inventory.total, large.values())) - self._limit
        if excess <= 0:
            return
        contents = {recording.content_hash for recording in backlog.recordings}
        unfinished = {each.key for w in backlog.windows.values() for each in (w, *w.voters)}
        for kind in (*LARGE, *SMALL):
            if excess <= 0:
                return
            spared = contents | (unfinished if kind in LARGE else set(self._windows_of(backlog)))
            for file in sorted(large.get(kind) or inventory.files(folder, kind)):
                if excess > 0 and file.owner not in spared and not file.being_written:
                    with contextlib.suppress(OSError):
                        Path(file.path).unlink()
                    excess -= file.size
                    self._small -= 0 if kind in LARGE else file.size
                    if kind == "encode" and not self._told:
                        self._told = True
                        log.info(
                            "The cache is at cache.limit (%s), so older features make way.",
                            self._limit.human_readable(True),
                        )

    def _windows_of(self, backlog: Backlog) -> Iterator[str]:
        """`export` has yet to read the results of all of these."""
        job = self._job
        for recording in backlog.recordings:
            if recording.path not in job.failures and audio.stored(
                job, audio.first_channel(job, recording)
            ):
                for channel in audio.channels(job, recording):
                    yield from (window.key for window in windows.stored(job, channel) or ())
