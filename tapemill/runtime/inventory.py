"""The files in a cache folder. Only names that tapemill gives count, so nothing else is deleted."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tapemill.runtime.cache import Kind

# In the order of eviction. `windows` is last: it leads `forget` from a recording to the rest.
LARGE: tuple[Kind, ...] = ("mel", "samples", "encode")
SMALL: tuple[Kind, ...] = ("levels", "vad", "audio", "language", "align", "decode", "windows")

_OURS = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}\.arrow|\.[0-9a-f]{16}\.tmp")


class File(NamedTuple):
    mtime: float
    size: int
    path: str

    @property
    def owner(self) -> str:
        """The hash of the content or of the window that it was made from."""
        return self.path.rpartition("/")[2].partition("-")[0]

    @property
    def being_written(self) -> bool:
        """An older temporary file was left by a run that was killed."""
        return self.path.endswith(".tmp") and self.mtime > time.time() - 3600


def files(folder: Path, kind: Kind) -> Iterator[File]:
    """Another run may be deleting them meanwhile."""
    for bucket in (folder / kind).glob("[0-9a-f][0-9a-f]"):
        with contextlib.suppress(OSError), os.scandir(bucket) as entries:
            for entry in entries:
                if _OURS.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat()
                        yield File(status.st_mtime, status.st_size, entry.path)


def total(found: Iterable[File]) -> int:
    return sum(file.size for file in found)
