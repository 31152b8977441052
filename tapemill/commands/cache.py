"""Measures and empties a stage cache."""

from dataclasses import dataclass
from pathlib import Path

from tapemill.runtime.cache import Cache
from tapemill.runtime.cache_files import list_files, total_size
from tapemill.stages.pipeline import graph


@dataclass(frozen=True)
class CacheUsage:
    kind: str
    entries: int
    size: int


def usage(folder: Path) -> list[CacheUsage]:
    """Returns the use of each kind of entry, in the order of eviction."""
    found = {each.kind: list(list_files(folder, each.kind)) for each in graph().storages()}
    return [CacheUsage(kind, len(files), total_size(files)) for kind, files in found.items()]


def clear(folder: Path) -> int:
    """Returns the bytes freed. A file that a run is writing just now is left."""
    freed = 0
    with Cache(folder).writing():
        for storage in graph().storages():
            for file in list_files(folder, storage.kind):
                if not file.being_written:
                    Path(file.path).unlink(missing_ok=True)
                    freed += file.size
    return freed
