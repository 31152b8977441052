"""Removes recordings from an output folder and its caches, and keeps later runs off them."""

from collections.abc import Sequence
from pathlib import Path

from tapemill.commands.names import resolve_paths
from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.publishing.destinations import publish_again, warn_of_earlier_copies
from tapemill.report import drop_pages
from tapemill.runtime.purging import purge
from tapemill.stages.pipeline import graph
from tapemill.tables import parts, state
from tapemill.tables.curation import Curation
from tapemill.tables.folder import OutputFolder
from tapemill.tables.forgotten import Forgotten


def forget(out: Path, names: Sequence[str], caches: Sequence[Path]) -> list[str]:
    """Returns the paths. Their rows go last, so an interrupted command can simply be repeated."""
    parts.check_output(out)
    with OutputFolder(out) as folder:
        entries = folder.entries()
        paths = resolve_paths(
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
                    purge(cache, graph().storages(), content)
        TranscriptFiles(folder, ExportSettings(), SubtitleSettings()).remove(
            paths, even_edited=True
        )
        Curation(out).forget(paths, entries)
        folder.commit(removed=stored)
        drop_pages(out, paths)
        folder.compact(now=True)
        warn_of_earlier_copies(out)
        publish_again(out)
    return paths


def undo(out: Path, names: Sequence[str]) -> list[str]:
    parts.check_output(out)
    with OutputFolder(out):
        paths = resolve_paths(
            out, names, state.read(out, "forgotten"), {}, "no forgotten recording"
        )
        Forgotten(out).drop(paths)
    return paths
