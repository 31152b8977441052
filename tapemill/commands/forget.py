"""Removes recordings from an output folder and its caches, and keeps later runs off them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tapemill.commands.names import resolve_paths
from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.formats.file_index import file_index, locate
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.publishing.destinations import publish_again, warn_of_earlier_copies
from tapemill.report import drop_pages
from tapemill.runtime.purging import purge
from tapemill.stages.pipeline import graph
from tapemill.tables import disk, parts, state
from tapemill.tables.curation import Curation
from tapemill.tables.folder import OutputFolder
from tapemill.tables.forgotten import Forgotten

log = logging.getLogger(__name__)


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
        written = [name for name, each in file_index(out).entries.items() if each.path in paths]
        TranscriptFiles(folder, ExportSettings(), SubtitleSettings()).remove(
            paths, even_edited=True
        )
        _warn_of_namesakes(out, written)
        Curation(out).forget(paths, entries)
        folder.commit(removed=stored)
        drop_pages(out, paths)
        folder.compact(now=True)
        warn_of_earlier_copies(out)
        publish_again(out)
    return paths


def _warn_of_namesakes(out: Path, removed: Sequence[str]) -> None:
    """Names the files that an editor may have saved beside them, such as ELAN's `x.eaf.001`."""
    ours = {locate(out, name) for name in file_index(out).entries}
    for file in (locate(out, name) for name in removed):
        for name in disk.names(file.parent):
            if name.lower().startswith(file.name.lower()) and file.with_name(name) not in ours:
                log.warning("%s is not tapemill's, so it stays. Check it.", file.with_name(name))


def undo(out: Path, names: Sequence[str]) -> list[str]:
    parts.check_output(out)
    with OutputFolder(out):
        paths = resolve_paths(
            out, names, state.read(out, "forgotten"), {}, "no forgotten recording"
        )
        Forgotten(out).drop(paths)
    return paths
