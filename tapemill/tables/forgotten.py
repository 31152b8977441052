"""The recordings that `forget` has removed, which later runs must leave alone."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from tapemill.tables import state


class Forgotten:
    """A path alone is not enough, as it names another file once the root has changed."""

    def __init__(self, out: Path) -> None:
        self._out, self.paths = out, state.read(out, "forgotten")
        self._pairs = [tuple(json.loads(each)) for each in state.read(out, "forgotten_sources")]
        self._roots: dict[str, list[str]] = defaultdict(list)  # that each path was forgotten under
        for path, source in self._pairs:
            self._roots[path].append(source.removesuffix(path))
        # Earlier releases kept no source, so such a path counts under every root.
        self._unplaced = set(self.paths) - self._roots.keys()
        roots = [os.fsencode(r).decode(errors="backslashreplace") for r in state.read(out, "roots")]
        self._sources = {source for _, source in self._pairs}
        self._sources |= {f"{root}/{path}" for root in roots for path in self._unplaced}

    def covers(self, path: str, source: str) -> bool:
        """Says whether a file is forgotten: it is the same file, or the whole archive has moved."""
        if source in self._sources or path in self._unplaced:
            return True
        root = source.removesuffix(path)
        return any(
            not (root.startswith(old) or old.startswith(root)) for old in self._roots.get(path, ())
        )

    def add(self, sources: Mapping[str, str]) -> None:
        """Stores each path with its source. The caller must hold the folder's lock."""
        self._write([*self._pairs, *sources.items()], [*self.paths, *sources])

    def drop(self, paths: Collection[str]) -> None:
        """Takes out these paths, and any other paths of the same files."""
        sources = {source for path, source in self._pairs if path in paths}
        pairs = [(path, source) for path, source in self._pairs if source not in sources]
        gone = {*paths, *self._roots} - {path for path, _ in pairs}
        self._write(pairs, [path for path in self.paths if path not in gone])

    def _write(self, pairs: Collection[tuple[str, ...]], paths: Collection[str]) -> None:
        state.write(self._out, "forgotten_sources", list(dict.fromkeys(map(json.dumps, pairs))))
        state.write(self._out, "forgotten", list(dict.fromkeys(paths)))
