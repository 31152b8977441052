"""Finds the recordings that the user names."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.configs.settings import RunSettings
from tapemill.inputs.discovery import passes_filters
from tapemill.inputs.paths import below, is_inside, printable, to_location
from tapemill.tables import state
from tapemill.tables.folder import RecordingEntry


def resolve_paths(
    out: Path,
    names: Sequence[str],
    known: Collection[str],
    sources: Mapping[str, str],
    lacking: str,
    outcome: str = ", so nothing was changed",
) -> list[str]:
    """Returns the path in the tables for each name, which may be that path or the file's own."""
    paths, roots = [], state.read(out, "roots")
    for name in names:
        place = to_location(name)
        meanings = [name, *(below(place, root) for root in roots if is_inside(place, root))]
        meanings = [sources[printable(name)]] if printable(name) in sources else meanings
        if not (found := [path for path in map(printable, meanings) if path in known]):
            hint = f" Did you mean {nearest(printable(name), known)}?" if known else ""
            raise UsageError(f"{out} has {lacking} {printable(name)}{outcome}.{hint}")
        if len(set(found)) > 1:
            raise UsageError(
                f"{printable(name)} could mean {' or '.join(sorted(set(found)))}{outcome}. "
                "Give the file's whole path."
            )
        paths += found
    return list(dict.fromkeys(paths))


def match_paths(
    out: Path, patterns: Sequence[str], entries: Mapping[str, RecordingEntry]
) -> list[str]:
    """Returns the paths that the patterns select. Each is a path, a file, a folder or a glob."""
    found: list[str] = []
    for pattern in patterns:
        place, filters = printable(to_location(pattern)), RunSettings(include=(printable(pattern),))
        matched = (
            ([pattern] if pattern in entries else [])
            or [path for path in entries if passes_filters(path, filters)]
            or [path for path, entry in entries.items() if is_inside(entry.source, place)]
        )
        found += matched or resolve_paths(out, [pattern], entries, {}, "no recording that matches")
    return list(dict.fromkeys(found))
