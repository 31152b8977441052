"""Gives recordings flags that they keep, on top of what their folder was last run with."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tapemill.archive.redactor import Redactor
from tapemill.commands.last_options import last_options
from tapemill.commands.names import match_paths
from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.loading import as_overrides, load_settings
from tapemill.configs.redaction import added
from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.configs.settings import RunSettings
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.discovery import passes_filters
from tapemill.inputs.paths import on_disk
from tapemill.model.drafting import check_draft
from tapemill.publishing.destinations import publish_again
from tapemill.redaction.rows import redact_settings
from tapemill.runtime.context import RunContext
from tapemill.stages.pipeline import graph
from tapemill.tables import last_run, parts
from tapemill.tables.curation import Curation
from tapemill.tables.folder import OutputFolder, RecordingEntry
from tapemill.tables.last_run import RunOptions
from tapemill.tables.schemas import CURATED

log = logging.getLogger(__name__)

_REDACT = "export.redact"
_REFUSED = {
    "run.manifest": "--manifest",
    "run.root": "--root",
    "run.prune": "--prune",
    "speakers.rttm_dir": "--speakers-from",
}


@dataclass(frozen=True)
class Redo:
    """What is left to do is a run on the `sources`, with these `options`."""

    paths: Sequence[str]
    sources: Sequence[str]
    gone: Sequence[str]  # the paths whose files are not there
    corrected: Sequence[str]
    options: RunOptions


def keep_flags(
    out: Path, patterns: Sequence[str], flags: Mapping[str, Any], undo: bool = False
) -> Redo:
    """Stores the flags that affect rows for the matching recordings, or with `undo` drops theirs.

    `flags` are by `section.key`. Nothing is stored unless they all work.
    """
    parts.check_output(out)
    _check(out, flags, undo)
    kept = {key: value for key, value in flags.items() if key in FIRST_DEFAULTS}
    rest = {key: value for key, value in flags.items() if key not in (*kept, _REDACT)}
    before = last_options(out)
    options = RunOptions(before.config, before.settings | rest)
    for key in before.redacted if kept or undo else ():
        log.warning("The last run's %s held a secret, so this redo goes without that part.", key)
    rules = load_settings(settings=flags).export.redact
    settings = load_settings(options.config, options.settings)
    with OutputFolder(out) as folder, RunContext.create(graph(), settings) as context:
        entries, curation = folder.entries(), Curation(out)
        paths = [
            path
            for path in match_paths(out, patterns, entries)
            if _is_selected(entries[path], settings.run)
        ]
        if undo and not any((each := curation.of(path)) and each.settings for path in paths):
            raise UsageError(
                "`redo` has kept no flags for these recordings, so nothing was changed. "
                "To end their redaction, give --redact none."
            )
        records = [curation.to_change(entries[path], entries) for path in paths]
        for record in records:
            record.settings = {} if undo else record.settings | kept
        contents = {entries[path].content_hash for path in paths} if rules else set()
        for entry in [each for each in entries.values() if each.content_hash in contents]:
            record = curation.to_change(entry, entries)  # a copy holds the same secrets
            record.redact = added(record.redact, rules)
        for values in {repr(each.settings): each.settings for each in records if kept}.values():
            check_draft(checked := settings.overridden(as_overrides(values)))
            context.check(checked)
        redactor = Redactor(context, folder, curation)
        for record in curation.records:
            if redaction := redactor.of(record):
                record.settings = redact_settings(record.settings, redaction)
        curation.save()
        redactor.sweep(TranscriptFiles(folder, settings.export, settings.subtitles))
        if rules:
            publish_again(out)
        corrected = [path for path in paths if "corrected" in entries[path].flags]
        gone = {path for path in paths if not _exists(context, entries[path])}
        sources = [on_disk(entries[path].source) for path in paths if path not in gone]
    return Redo(paths, sources, sorted(gone), corrected, options)


def _check(out: Path, flags: Mapping[str, Any], undo: bool) -> None:
    if refused := [flag for key, flag in _REFUSED.items() if key in flags]:
        raise UsageError(f"{refused[0]} is for a whole run. Give it to `tapemill run`.")
    if undo and any(key in (*FIRST_DEFAULTS, _REDACT) for key in flags):
        raise UsageError("--undo drops the kept flags. Give new ones in a second command.")
    if last_run.read(out) is None and set(flags) != {_REDACT}:
        raise UsageError(
            f"{out} does not say what it was last run with, as an earlier release wrote it. Run "
            "your usual `tapemill run` once, which transcribes nothing again, and then redo."
        )


def _is_selected(entry: RecordingEntry, chosen: RunSettings) -> bool:
    """Applies --only, --include and --exclude, so that no other recording keeps the flags."""
    kinds = {"failed": entry.status == "failed", "flagged": bool(set(entry.flags) - CURATED)}
    if set(chosen.only) - set(kinds):
        raise UsageError("`redo` takes only --only failed and --only flagged.")
    is_kind = not chosen.only or any(kinds[kind] for kind in chosen.only)
    return is_kind and passes_filters(entry.path, chosen)


def _exists(context: RunContext, entry: RecordingEntry) -> bool:
    try:
        context.filesystem.stat(on_disk(entry.source))
    except (OSError, RecordingError):
        return False
    return True
