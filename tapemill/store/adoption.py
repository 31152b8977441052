"""Makes records for rows that have none: those of an earlier release, or those of damaged lines.

The aim is that a run without flags redoes nothing.
"""

import contextlib
import functools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tapemill import disk
from tapemill.configs.changes import hashed_keys
from tapemill.configs.errors import TapemillError, UsageError
from tapemill.configs.options import DEFAULT, FILE_KEYS, Options
from tapemill.configs.result_keys import FIRST_DEFAULTS, ResultKey, ResultKeys
from tapemill.configs.settings import Settings
from tapemill.configs.values import FORMATS, Format
from tapemill.inputs.paths import printable
from tapemill.store.catalogue import Catalogue
from tapemill.store.file_names import file_names, style_of
from tapemill.store.records import NONE, Record, WrittenFile
from tapemill.store.resolver import MANIFEST, RTTM_DIR, Resolved, Resolver
from tapemill.store.tables import corrections, parts
from tapemill.store.tables.folder import RecordingEntry
from tapemill.text.redaction.transcripts import SETTING, WITH_WORDS

_WITHOUT_FILES = Options(None, {MANIFEST: DEFAULT, RTTM_DIR: DEFAULT}, (MANIFEST,))
# A correction sets these whatever the options are, so its rows say nothing about the options.
_HIDDEN_BY_PINS = {"align.enabled", "speakers.enabled", "speakers.rttm"}


def repair(catalogue: Catalogue, entries: Iterable[RecordingEntry]) -> list[Record]:
    """Returns a record, marked as damaged, for each of these rows."""
    named = {record.correction for record in catalogue.records.values()}
    unnamed: dict[str, str] = {}  # corrections, by the content that they were timed against
    for name in set(disk.names(catalogue.out / corrections.FOLDER)) - named:
        with contextlib.suppress(TapemillError):
            unnamed[corrections.read(catalogue.out / corrections.FOLDER / name).content_hash] = name
    records, by_path = [], {entry.path: entry for entry in entries}
    for entry in by_path.values():
        record = Record(catalogue.new_id(), entry.path, entry.source, damaged=True)
        if "corrected" in entry.flags:
            name = unnamed.get(str(entry.content_hash)) or corrections.new_name()
            record = replace(record, correction=name)
        records.append(record.stored_as(entry))
    given = (each.options.settings for each in catalogue.folder.inputs)
    styles = ({k: v for k, v in own.items() if k in FILE_KEYS and v != DEFAULT} for own in given)
    layouts = dict.fromkeys(FORMATS, (*(Options(None, style) for style in styles), NONE))
    records = with_found_files(catalogue, records, layouts)
    return with_options_of_rows(catalogue, records, by_path, NONE)


def with_options_of_rows(
    catalogue: Catalogue,
    records: Sequence[Record],
    entries: Mapping[str, RecordingEntry],
    base: Options,
) -> list[Record]:
    """Gives each record the `base` options, changed wherever its rows were made otherwise."""
    resolver, found = Resolver(catalogue), list[Record]()
    fit = functools.cache(lambda options, changes: options.then(_as_options(json.loads(changes))))
    keys = functools.cache(lambda overrides: ResultKeys(Settings().overridden(overrides)))

    def fitted(options: Options) -> list[Resolved]:
        unpinned = (replace(each, options=options, pinned=NONE) for each in records)
        changed = []
        for record, resolved in zip(records, resolver.of_records(unpinned), strict=True):
            hidden = {*record.kept.settings, *_HIDDEN_BY_PINS.intersection(record.pinned.settings)}
            old = {
                k: old
                for k, (old, _) in resolver.changed_values(resolved).items()
                if k not in hidden
            }
            changed.append(replace(record, options=fit(options, json.dumps(old))))
        return resolver.of_records(changed)

    def finished(resolved: Resolved) -> Record:
        record, recording = resolved.record, resolved.recording
        row, options = resolver.stored_row(record), record.options
        redacted = json.loads(row.settings).get(SETTING, "") if row else ""
        accepted = keys(recording.overrides).accepted(recording.basis, recording.metadata)
        key = ResultKey.before_redaction(entries[record.path].result_key)
        if redacted and key not in map(str, accepted):  # its key was made with a secret
            options = replace(options, lost=tuple(sorted({*options.lost, *WITH_WORDS})))
        return replace(record, options=options, redacted=redacted)

    # The second attempt does without the manifest, and the last without any file.
    for attempt in range(3):
        with contextlib.suppress(*[UsageError] if attempt < 2 else []):
            options = base if attempt < 2 else NONE
            rest = []
            for each in fitted(options.then(_WITHOUT_FILES) if attempt else options):
                pending = each.record.kept or not resolver.changes(each)
                row = resolver.stored_row(each.record)
                if attempt or (pending and row and row.metadata == each.recording.metadata):
                    found.append(finished(each))
                else:
                    rest.append(each.record)
            if not (records := rest):
                return found
    return found


def with_found_files(
    catalogue: Catalogue, records: Sequence[Record], layouts: Mapping[Format, Sequence[Options]]
) -> list[Record]:
    """Adds the files that no record lists, and that have a name which tapemill would have given.

    They count as edited until they are found to be what tapemill would write.
    """
    root = catalogue.out / "transcripts"
    walked = (Path(parent, name) for parent, _, names in os.walk(root) for name in names)
    unknown = {printable(file.relative_to(root)) for file in walked}
    unknown -= {
        file.name for each in (*catalogue.records.values(), *records) for file in each.files
    }
    languages = dict(
        parts.rows(catalogue.out, "recordings", ["path", "language"]) if unknown else ()
    )

    def found_for(record: Record) -> Iterable[WrittenFile]:
        for kind in layouts.keys() - {file.kind for file in record.files} if unknown else ():
            for layout in layouts[kind]:
                for language in dict.fromkeys([languages.get(record.path), "en"]):
                    for name in file_names(record.path, language, kind, style_of(layout)):
                        if name in unknown:
                            unknown.remove(name)
                            yield WrittenFile(name, kind, layout=layout)

    return [replace(record, files=(*record.files, *found_for(record))) for record in records]


def _as_options(old: Mapping[str, Any]) -> Options:
    """Returns the options that bring back these values of a row."""
    lost = hashed_keys(old)
    settings = {
        key: DEFAULT if key in lost or value == FIRST_DEFAULTS[key] else value
        for key, value in old.items()
    }
    if old.get("speakers.enabled") is False:  # which a count of speakers would turn on again
        settings["speakers.enabled"] = False
    return Options(None, settings, tuple(lost))
