"""Measures and empties a stage cache."""

from dataclasses import dataclass
from pathlib import Path

from tapemill.runtime import inventory
from tapemill.runtime.cache import Cache


@dataclass(frozen=True)
class Usage:
    kind: str
    entries: int
    size: int


def usage(folder: Path) -> list[Usage]:
    found = {
        kind: list(inventory.files(folder, kind)) for kind in (*inventory.LARGE, *inventory.SMALL)
    }
    return [Usage(kind, len(files), inventory.total(files)) for kind, files in found.items()]


def clear(folder: Path) -> int:
    """Gives the bytes freed. A file that a run is writing just now is left."""
    freed = 0
    with Cache(folder).writing():
        for kind in (*inventory.LARGE, *inventory.SMALL):
            for file in inventory.files(folder, kind):
                if not file.being_written:
                    Path(file.path).unlink(missing_ok=True)
                    freed += file.size
    return freed
