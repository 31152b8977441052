"""Lists the files in a cache folder. Only tapemill's names count, so nothing else is deleted."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tapemill.runtime.cache import Key

_OURS = re.compile(r"([0-9a-f]{32})-([0-9a-f]{32})\.arrow|(?:\..{1,32})?\.[0-9a-f]{16}\.tmp")


class CacheFile(NamedTuple):
    mtime: float
    size: int
    path: str
    key: Key | None  # None for a temporary file

    @property
    def being_written(self) -> bool:
        """Whether it is a recent temporary file. An older one was left by a run that was killed."""
        return self.key is None and self.mtime > time.time() - 3600


def list_files(folder: Path, kind: str, owner: str = "") -> Iterator[CacheFile]:
    """Yields the files of one kind, or only one owner's. Another run may be deleting them."""
    for bucket in (folder / kind).glob(owner[:2] or "[0-9a-f][0-9a-f]"):
        with contextlib.suppress(OSError), os.scandir(bucket) as entries:
            for entry in entries:
                is_owned = entry.name.lstrip(".").startswith(owner)
                if is_owned and (name := _OURS.fullmatch(entry.name)):
                    with contextlib.suppress(FileNotFoundError):
                        status, key = entry.stat(), Key(*name.groups()) if name[1] else None
                        yield CacheFile(status.st_mtime, status.st_size, entry.path, key)


def find_owners(folder: Path, kind: str, owners: Collection[str]) -> set[str]:
    """Returns those of the owners that have a file of this kind."""
    found: set[str] = set()
    for bucket in {owner[:2] for owner in owners}:
        with contextlib.suppress(OSError), os.scandir(folder / kind / bucket) as entries:
            found.update(entry.name.lstrip(".")[:32] for entry in entries)
    return found.intersection(owners)


def total_size(files: Iterable[CacheFile]) -> int:
    return sum(file.size for file in files)
