"""Compares the inputs with the output folder: what needs work, and why, and what is gone."""

import contextlib
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tapemill.archive import unknown_files
from tapemill.archive.curator import Curator
from tapemill.configs.errors import RecordingError
from tapemill.configs.folders import home
from tapemill.configs.manifest import Manifest, merge_rows
from tapemill.formatting import pluralise
from tapemill.inputs.discovery import (
    Listing,
    choose_roots,
    discover,
    has_media_extension,
    passes_filters,
    path_clash_error,
    stat_inputs,
)
from tapemill.inputs.paths import S3, below, folded, is_inside, on_disk, printable
from tapemill.inputs.rttm_folder import with_rttm_files
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import hashed
from tapemill.tables import state
from tapemill.tables.folder import RecordingEntry
from tapemill.tables.forgotten import Forgotten
from tapemill.tables.schemas import CURATED
from tapemill.types import Overrides, Recording

log = logging.getLogger(__name__)

Reason = Literal["new", "changed", "moved", "settings changed", "failed before", "--from"]


@dataclass
class Scan:
    listing: Listing
    curator: Curator
    pending: list[tuple[Recording, Reason]] = field(default_factory=list)
    done: int = 0
    failed_before: int = 0  # of those
    gone: list[str] = field(default_factory=list)  # the paths to prune
    folders: list[str] = field(default_factory=list)  # the inputs that are folders
    not_media: list[str] = field(default_factory=list)  # stamps of the files that FFmpeg refused
    # Each set of settings in the manifest, with the first line that has it.
    variants: dict[Overrides, str] = field(default_factory=dict)


def scan(
    context: RunContext, inputs: Sequence[str], out: Path, entries: Mapping[str, RecordingEntry]
) -> Scan:
    """Finds the recordings that need work. It opens none whose size and time are unchanged."""
    chosen, sources = context.settings.run, {entry.source for entry in entries.values()}
    given = stat_inputs(context.filesystem, inputs, sources)
    roots = choose_roots(given, chosen.root, state.read(out, "roots"))
    ours = [str(folder) for folder in (out, context.cache.folder, home())]
    listing = discover(context.filesystem, given, roots, ours, chosen, sources)
    found = Scan(listing, Curator(context, out, entries))
    _skip_forgotten(found.listing, Forgotten(out))
    recordings, found.not_media = unknown_files.judge(context, found.listing, out, entries)
    found.folders = [each.location for each in given if each.kind == "folder"]
    if chosen.manifest:
        # Files that were named one by one are not expected to use up the manifest.
        recordings = _with_manifest(
            found, recordings, Manifest(chosen.manifest), bool(found.folders)
        )
    if folder := context.settings.speakers.rttm_dir:
        paths = [each.path for each in recordings]
        recordings = with_rttm_files(recordings, paths, folder, _skipped_paths(found.listing))
    for recording in map(found.curator.attach, recordings):
        entry = entries.get(recording.path)
        recording, reason = _compare(context, recording, entry)
        if reason is None:
            found.done += 1
            found.failed_before += bool(entry and entry.status == "failed")
        elif not chosen.only or set(chosen.only) & _only_values(reason, entry):
            found.pending.append((recording, reason))
        else:
            found.listing.skip(recording.source, f"not {' or '.join(chosen.only)}")
    found.gone = _to_prune(context, entries, found.listing)
    return found


def _skip_forgotten(listing: Listing, forgotten: Forgotten) -> None:
    listed, listing.recordings = listing.recordings, []
    for recording in listed:
        if forgotten.covers(recording.path, printable(recording.source)):
            listing.skip(recording.source, "forgotten")
        else:
            listing.recordings.append(recording)


def _skipped_paths(listing: Listing) -> Iterator[str]:
    for location, _ in listing.skipped:
        if has_media_extension(location):
            roots = (root for root in set(listing.roots) if is_inside(location, root))
            yield from (printable(below(location, root)) for root in roots)


def _to_prune(
    context: RunContext, entries: Mapping[str, RecordingEntry], listing: Listing
) -> list[str]:
    paths = {recording.path for recording in listing.recordings}
    sources = {printable(recording.source) for recording in listing.recordings}
    unlisted = [entry for entry in entries.values() if entry.path not in paths]
    renamed = [entry.path for entry in unlisted if entry.source in sources]
    if not context.settings.run.prune:
        if renamed:
            log.warning(
                "The root has changed, so %s will have rows under a second path, such as %s. "
                "--prune removes those under the first.",
                pluralise(len(renamed), "recording"),
                renamed[0],
            )
        return []
    if listing.errors:
        log.warning("Nothing is pruned, as some folders could not be listed.")
        return []
    spellings = set(map(folded, listing.present)) if unlisted else set()
    return renamed + [each.path for each in unlisted if _is_gone(context, each, listing, spellings)]


def _compare(
    context: RunContext, recording: Recording, entry: RecordingEntry | None
) -> tuple[Recording, Reason | None]:
    if entry is None:
        return recording, "new"
    if entry.source != printable(recording.source):
        _check_same(context, recording, entry)
        return recording, "moved"
    if (recording.size, recording.mtime_ns) != (entry.size, entry.mtime_ns):
        return recording, "changed"
    recording = replace(recording, content_hash=entry.content_hash)
    if entry.retry or (entry.status == "failed" and "failed" in context.settings.run.only):
        return recording, "failed before"
    if entry.result_key not in map(str, context.accepted_keys(recording)):
        return recording, "settings changed"
    redo = context.selection.redo
    forced = redo and (entry.status != "failed" or context.graph.source in redo)
    return recording, "--from" if forced else None


def _only_values(reason: Reason, entry: RecordingEntry | None) -> set[str]:
    """Returns the values of --only that select this recording."""
    if entry is None:
        return {"new"}
    kinds = {
        "failed": entry.status == "failed",
        "flagged": set(entry.flags) - CURATED,
        "stale": reason not in ("--from", "failed before"),
    }
    return {kind for kind, applies in kinds.items() if applies}


def _check_same(context: RunContext, recording: Recording, entry: RecordingEntry) -> None:
    """Refuses a file whose path in the tables belongs to another file that still exists."""
    with contextlib.suppress(OSError, RecordingError):  # what cannot be seen cannot be in the way
        context.filesystem.stat(on_disk(entry.source))
        local = not recording.source.startswith(S3) and not entry.source.startswith(S3)
        if local and Path(recording.source).samefile(on_disk(entry.source)):
            return
        if recording.size == entry.size:
            try:
                if hashed(context, recording).content_hash == entry.content_hash:
                    return
            finally:
                context.downloads.release([recording.source])
        raise path_clash_error(recording, entry.source)


def _is_gone(
    context: RunContext, entry: RecordingEntry, listing: Listing, spellings: Collection[str]
) -> bool:
    return (
        entry.source not in listing.present
        and any(is_inside(entry.source, printable(place)) for place in listing.inputs)
        and passes_filters(entry.path, context.settings.run)
        and not any(is_inside(entry.source, link) for link in listing.dangling)
        # It may have been given by name once, from a folder that a listing passes over. Where
        # the file system ignores case, it still seems to exist after a change of case.
        and (not os.path.lexists(on_disk(entry.source)) or folded(entry.source) in spellings)
    )


def _with_manifest(
    found: Scan, recordings: Sequence[Recording], manifest: Manifest, warn: bool
) -> list[Recording]:
    unused, result = dict(manifest.rows), []
    for recording in recordings:
        if rows := manifest.find_all(recording.path, printable(recording.source)):
            row = merge_rows(rows)
            recording = replace(recording, overrides=row.overrides, metadata=row.metadata)
            for each in rows:
                unused.pop(each.path, None)
            found.variants.setdefault(row.overrides, f"{manifest.file}, {row.place}")
        result.append(recording)
    if unused and (warn or len(unused) == len(manifest.rows)):
        first = next(iter(unused.values()))
        log.warning(
            "No recording in this run matches %s of %s, the first on %s: %s",
            pluralise(len(unused), "row"),
            manifest.file,
            first.place,
            first.path,
        )
    return result
