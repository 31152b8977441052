"""Keeps the cache near its limit between shards, and spares the entries that are in use."""

import contextlib
import logging
import time
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from tapemill.runtime.cache_files import CacheFile, list_files, total_size
from tapemill.runtime.context import RunContext
from tapemill.runtime.shards import ShardScheduler
from tapemill.runtime.storage import Storage

log = logging.getLogger(__name__)

_WAIT_FACTOR = 200  # a kind is measured again after this many times as long as that took
_QUICK_SECONDS = 0.05  # a kind that is measured this quickly is measured after every shard


class Evictor:
    def __init__(self, context: RunContext, scheduler: ShardScheduler) -> None:
        self._folder, self._limit = context.cache.folder, context.settings.cache.limit
        self._storages, self._scheduler = context.graph.storages(), scheduler
        self._has_told = False  # that results have gone which take long to make
        self._sizes: dict[str, int] = {}
        self._due: dict[str, float] = {}

    def trim(self) -> None:
        """Deletes the oldest entries of the lowest rank until the cache fits its limit."""
        if self._limit is None:
            return
        excess = sum(self._size(storage.kind) for storage in self._storages) - self._limit
        for storage in self._storages:
            if excess <= 0:
                return
            in_use = set(self._scheduler.owners_in_use(storage.bulky))
            files = sorted(list_files(self._folder, storage.kind))
            unused = [
                file
                for file in files
                if not file.being_written and not (file.key and file.key.owner in in_use)
            ]
            # Entries in use do not count, or one long recording would evict everything else.
            excess += total_size(unused) - self._sizes[storage.kind]
            self._sizes[storage.kind] = total_size(files)
            for file in unused:
                if excess > 0:
                    self._evict(storage, file)
                    excess -= file.size

    def _size(self, kind: str) -> int:
        """Returns the bytes of one kind. A kind with very many entries is measured less often."""
        if (started := time.monotonic()) >= self._due.get(kind, 0) or not self._scheduler.left:
            self._sizes[kind] = total_size(list_files(self._folder, kind))
            took = time.monotonic() - started
            self._due[kind] = started + _WAIT_FACTOR * took * (took > _QUICK_SECONDS)
        return self._sizes[kind]

    def _evict(self, storage: Storage[Any], file: CacheFile) -> None:
        with contextlib.suppress(OSError):
            Path(file.path).unlink()
        self._sizes[storage.kind] -= file.size
        if storage.cost and not self._has_told:
            self._has_told = True
            log.info(
                "The cache has reached its limit (%s). Deleting the oldest results of `%s`; "
                "raise cache.limit to keep them.",
                decimal(self._limit or 0),
                storage.kind,
            )
