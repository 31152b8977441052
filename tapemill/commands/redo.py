"""Gives recordings flags that they keep, on top of the options that each was last run with."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tapemill.archive.checks import check_jobs
from tapemill.archive.scan import Job
from tapemill.commands.editing import editing
from tapemill.commands.names import match_records
from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.loading import load_settings, reset_keys, with_implied
from tapemill.configs.options import DEFAULT, FILE_KEYS, RECORDING_KEYS, Options
from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.configs.settings import RunSettings, Settings
from tapemill.formatting import pluralise
from tapemill.inputs.paths import on_disk, passes_filters
from tapemill.runtime.context import RunContext
from tapemill.store.catalogue import Catalogue
from tapemill.store.folder import Entries
from tapemill.store.records import NONE, Record
from tapemill.store.redactor import Redactor
from tapemill.store.resolver import Resolved, Resolver
from tapemill.store.tables import parts
from tapemill.store.tables.folder import RecordingEntry
from tapemill.store.tables.rows import CURATED
from tapemill.text.readers.patterns import added

REDACT, RESET = "export.redact", "run.reset"
_REFUSED = {
    "run.manifest": "--manifest",
    "run.root": "--root",
    "run.prune": "--prune",
    "speakers.rttm_dir": "--speakers-from",
    "passages.enabled": "--passages",
    "passages.model": "passages.model",
}


@dataclass(frozen=True)
class Redo:
    """Once the `records` are stored, what is left to do is a run on the `sources`."""

    records: Sequence[Record]
    paths: Sequence[str]
    sources: Sequence[str]
    gone: Sequence[str]  # the paths whose files are not there
    corrected: Sequence[str]


def passing_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the flags that serve only the run, such as --threads."""
    return {
        key: value for key, value in flags.items() if key not in (*RECORDING_KEYS, REDACT, RESET)
    }


def keep_flags(
    out: Path, patterns: Sequence[str], flags: Mapping[str, Any], undo: bool = False
) -> Redo:
    """Stores the flags for the matching recordings, or with `undo` drops theirs.

    `flags` are by `section.key`. Nothing is stored unless they all work.
    """
    with editing(out, settings=passing_flags(flags)) as (context, store, _):
        found = plan(context, store.catalogue, store.entries, patterns, flags, undo)
        store.commit(found.records)
    return found


def plan(
    context: RunContext,
    catalogue: Catalogue,
    entries: Entries,
    patterns: Sequence[str],
    flags: Mapping[str, Any],
    undo: bool,
) -> Redo:
    """Works out the new records, and refuses flags that cannot work. It stores nothing."""
    settings, resolver = _checked(flags, undo), Resolver(catalogue)
    # Rules of redaction also guard what a pruned recording has left, and hold when it comes back.
    among = catalogue.records if set(flags) == {REDACT} else catalogue.stored
    matched = match_records(catalogue, patterns, list(among.values()))
    with_rows = (each for each in matched if each.state == "stored" and each.path in entries)
    before = [each for each in with_rows if _is_selected(entries[each.path], settings.run)]
    if undo and not any(each.kept or each.damaged for each in before):
        raise UsageError(
            "`redo` has kept no flags for these recordings, so nothing was changed. "
            "To end their redaction, give --redact none."
        )
    named = Options.of_command(None, flags).for_recordings()
    own = with_implied({k: v for k, v in named.settings.items() if k in FIRST_DEFAULTS})
    others = {k: v for k, v in named.settings.items() if v == DEFAULT or k in FILE_KEYS}
    gone = {each.path for each in before if not _exists(context, each)}
    records = {}
    for record in before:
        kept = NONE if undo else record.kept.then(Options(None, own))
        options = record.options.then(Options(named.config, others))
        is_due = (kept, options) != (record.kept, record.options) and record.path not in gone
        records[record.id] = replace(
            record,
            options=options,
            kept=kept,
            layout=resolver.layout(options),
            redo_due=record.redo_due or is_due,
            damaged=False,
        )
    if set(flags) != {REDACT}:
        resolved = resolver.of_records(each for each in records.values() if each.path not in gone)
        _check(
            context,
            resolver,
            resolved,
            "vad.clips" in own and not settings.run.confirm,
            catalogue.out,
        )
    if settings.export.redact or REDACT in reset_keys(settings.run.reset):
        rules = ["none"] * (REDACT in reset_keys(settings.run.reset)) + [*settings.export.redact]
        chosen = {each.id: each for each in matched if each.state != "stored"} | records
        contents = {each.content for each in chosen.values()} - {None}
        for other in catalogue.records.values():  # a copy holds the same secrets
            if other.id in chosen or other.content in contents:
                record = records.get(other.id, other)
                records[other.id] = replace(record, redact=tuple(added(record.redact, rules)))
    return Redo(
        list(map(Redactor(catalogue).clean, records.values())),
        [each.path for each in before],
        [on_disk(each.source) for each in before if each.path not in gone],
        sorted(gone),
        [each.path for each in before if each.correction],
    )


def _checked(flags: Mapping[str, Any], undo: bool) -> Settings:
    if refused := [flag for key, flag in _REFUSED.items() if key in flags]:
        raise UsageError(f"{refused[0]} is for a whole run. Give it to `tapemill run`.")
    if undo and any(key in (*FIRST_DEFAULTS, REDACT) for key in flags):
        raise UsageError("--undo drops the kept flags. Give new ones in a second command.")
    return load_settings(settings=flags)


def _check(
    context: RunContext, resolver: Resolver, resolved: Sequence[Resolved], clips: bool, out: Path
) -> None:
    for each in resolved:
        if obstacle := resolver.obstacle(each):
            raise UsageError(f"{each.record.path}: {obstacle}")
    check_jobs(context, [Job(each.recording, each.record, origin=each.origin) for each in resolved])
    by_path = {each.record.path: each.recording for each in resolved if not each.record.correction}
    for transcript in parts.transcripts(out, by_path) if clips else ():
        times = context.settings_of(by_path[path := transcript.recording.path]).vad.clips
        rows = transcript.words or transcript.segments
        middles = ((row.start_time + row.end_time) / 2 for row in rows)
        if times and (count := sum(bisect.bisect(times, at) % 2 == 0 for at in middles)):
            raise UsageError(
                f"vad.clips names the only stretches to transcribe, so {path} would lose "
                f"{pluralise(count, 'word' if transcript.words else 'segment')} outside them. "
                "Nothing was changed. Redo it whole, or add --confirm to cut it down.",
                "vad.clips",
            )


def _is_selected(entry: RecordingEntry, chosen: RunSettings) -> bool:
    """Applies --only, --include and --exclude, so that no other recording keeps the flags."""
    kinds = {"failed": entry.status == "failed", "flagged": bool(set(entry.flags) - CURATED)}
    if set(chosen.only) - set(kinds):
        raise UsageError("`redo` takes only --only failed and --only flagged.")
    is_kind = not chosen.only or any(kinds[kind] for kind in chosen.only)
    return is_kind and passes_filters(entry.path, chosen.include, chosen.exclude)


def _exists(context: RunContext, record: Record) -> bool:
    try:
        context.filesystem.stat(on_disk(record.source))
    except (OSError, RecordingError):
        return False
    return True
