"""Deletes all that the cache holds of a recording."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from tapemill.runtime.cache import Cache
from tapemill.runtime.cache_files import find_owners, list_files
from tapemill.runtime.graph import Graph, storages_of
from tapemill.runtime.storage import Storage
from tapemill.types import Recording


def cached_contents(folder: Path, graph: Graph, contents: Collection[str]) -> set[str]:
    """Returns those of the contents that the cache holds anything of."""
    stages = (stage for stage in graph.stages if stage.unit is Recording)
    kinds = (storage.kind for stage in stages for storage in storages_of(stage))
    return set().union(*(find_owners(folder, kind, contents) for kind in kinds))


def purge(folder: Path, storages: Sequence[Storage[Any]], content_hash: str) -> None:
    """Deletes whatever any settings and any model made of this content."""
    cache = Cache(folder)
    windows = {
        window
        for storage in storages
        for file in list_files(folder, storage.kind, content_hash)
        if file.key
        for window in storage.owners_in(cache, file.key)
    }
    with cache.writing():
        # In the order of eviction, so the entries that list the windows go last.
        for storage, owner in itertools.product(storages, [*windows, content_hash]):
            for file in list_files(folder, storage.kind, owner):
                Path(file.path).unlink(missing_ok=True)
