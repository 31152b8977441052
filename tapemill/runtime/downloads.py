"""Temporary copies of S3 objects, kept in the cache folder while the stages read them."""

import contextlib
import secrets
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tapemill.hashing import digest
from tapemill.inputs.filesystem import FileSystem
from tapemill.inputs.paths import S3
from tapemill.inputs.reading import read_blocks
from tapemill.runtime.cache import Cache
from tapemill.types import Recording


class Downloads:
    """Downloads an object once, however many stages and channels read it."""

    def __init__(self, filesystem: FileSystem, cache: Cache) -> None:
        self._filesystem, self._cache = filesystem, cache
        self._copies: defaultdict[str, list[Path]] = defaultdict(list)  # by source

    def local_file(self, recording: Recording, shared: bool = False) -> Path:
        """Returns the recording's own file, or a copy that lasts until it is released.

        A `shared` copy has a name by which the run's Dask workers find it too.
        """
        if not recording.source.startswith(S3):
            return Path(recording.source)
        known = self._cache.temporary(digest(self._cache.run_id, recording.source))
        for copy in (known, *self._copies[recording.source]):
            if copy.exists():
                return copy
        copy = known if shared else self._cache.temporary(secrets.token_hex(8))
        with self._cache.creating(copy) as file:
            file.writelines(read_blocks(self._filesystem, recording.source))
        self._copies[recording.source].append(copy)
        return copy

    def release(self, sources: Iterable[str]) -> None:
        for source in sources:
            for copy in self._copies.pop(source, ()):
                with contextlib.suppress(OSError):
                    copy.unlink()

    def close(self) -> None:
        self.release(list(self._copies))
