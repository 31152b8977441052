"""Removes recordings from an output folder and its caches, and keeps later runs off them."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.paths import below, is_inside, printable, to_location
from tapemill.report import drop_pages
from tapemill.runtime.cache import Cache
from tapemill.runtime.cache_files import list_files
from tapemill.stages.pipeline import graph
from tapemill.tables import parts, state
from tapemill.tables.folder import OutputFolder
from tapemill.tables.forgotten import Forgotten


def forget(out: Path, names: Sequence[str], caches: Sequence[Path]) -> list[str]:
    """Returns the paths. Their rows go last, so an interrupted command can simply be repeated."""
    parts.check_output(out)
    with OutputFolder(out) as folder:
        entries = folder.entries()
        paths = _resolve(
            out,
            names,
            {*entries, *state.read(out, "forgotten")},
            {e.source: e.path for e in entries.values()},
            "no recording",
        )
        sources = {entries[path].source for path in paths if path in entries}
        stored = [path for path, entry in entries.items() if entry.source in sources]
        paths = list(dict.fromkeys([*paths, *stored]))  # a file has two after a change of root
        Forgotten(out).add({path: entries[path].source for path in stored})
        for cache in {*caches, *map(Path, state.read(out, "caches"))}:
            for content in {entries[path].content_hash for path in stored}:
                if content:
                    _purge(Cache(cache), content)
        TranscriptFiles(folder, ExportSettings(), SubtitleSettings()).remove(
            paths, even_edited=True
        )
        folder.commit(removed=stored)
        drop_pages(out, paths)
        folder.compact(now=True)
    return paths


def undo(out: Path, names: Sequence[str]) -> list[str]:
    parts.check_output(out)
    with OutputFolder(out):
        paths = _resolve(out, names, state.read(out, "forgotten"), {}, "no forgotten recording")
        Forgotten(out).drop(paths)
    return paths


def _resolve(
    out: Path,
    names: Sequence[str],
    known: Collection[str],
    sources: Mapping[str, str],
    lacking: str,
) -> list[str]:
    """Returns the path in the tables for each name, which may be that path or the file's own."""
    paths, roots = [], state.read(out, "roots")
    for name in names:
        place = to_location(name)
        meanings = [name, *(below(place, root) for root in roots if is_inside(place, root))]
        meanings = [sources[printable(name)]] if printable(name) in sources else meanings
        if not (found := [path for path in map(printable, meanings) if path in known]):
            hint = f" Did you mean {nearest(printable(name), known)}?" if known else ""
            raise UsageError(
                f"{out} has {lacking} {printable(name)}, so nothing was changed.{hint}"
            )
        if len(set(found)) > 1:
            raise UsageError(
                f"{printable(name)} could mean {' or '.join(sorted(set(found)))}, so nothing was "
                "changed. Give the file's whole path."
            )
        paths += found
    return list(dict.fromkeys(paths))


def _purge(cache: Cache, content: str) -> None:
    """Deletes whatever any settings and any model made of this content."""
    storages = graph().storages()
    windows = {
        window
        for storage in storages
        for file in list_files(cache.folder, storage.kind, content)
        if file.key
        for window in storage.owners_in(cache, file.key)
    }
    with cache.writing():
        # In the order of eviction, so the entries that list the windows go last.
        for storage, owner in itertools.product(storages, [*windows, content]):
            for file in list_files(cache.folder, storage.kind, owner):
                Path(file.path).unlink(missing_ok=True)
