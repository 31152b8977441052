"""Removes recordings from an output folder and its caches, and keeps later runs off them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.paths import below, is_inside, printable, to_location
from tapemill.report import drop_pages
from tapemill.runtime.cache import Cache
from tapemill.runtime.inventory import LARGE, SMALL
from tapemill.stages.windows import Cut
from tapemill.tables import parts, state
from tapemill.tables.folder import OutputFolder


def forget(out: Path, names: Sequence[str], caches: Sequence[Path]) -> list[str]:
    """The rows go last, so that after an interruption the same command does the rest."""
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
        folder.update_state("forgotten", add=paths)
        stored = [path for path in paths if path in entries]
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
    with OutputFolder(out) as folder:
        paths = _resolve(out, names, state.read(out, "forgotten"), {}, "no forgotten recording")
        folder.update_state("forgotten", drop=paths)
    return paths


def _resolve(
    out: Path,
    names: Sequence[str],
    known: Collection[str],
    sources: Mapping[str, str],
    lacking: str,
) -> list[str]:
    """A name is a path as the tables have it, or the file itself."""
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
    """Whatever any settings and any model made of this content."""
    cuts = (cache.read("windows", key, Cut) for key in cache.keys("windows", content))
    owners = [*{window for cut in cuts if cut for window in cut.keys}, content]
    with cache.writing():
        for kind in (*LARGE, *SMALL):
            for key in (key for owner in owners for key in cache.keys(kind, owner)):
                cache.path(kind, key).unlink(missing_ok=True)
