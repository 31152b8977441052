"""Applies new rules of redaction to the rows, corrections and options that a folder holds."""

from dataclasses import replace
from datetime import UTC, datetime

from tapemill.configs.errors import DamagedError
from tapemill.store.folder import Store
from tapemill.store.records import LEFT, MOVED, Record
from tapemill.store.redactor import Redactor
from tapemill.store.tables import corrections
from tapemill.store.tables.rows import RecordingRow, Transcript
from tapemill.text.redaction.transcripts import redact_correction


def sweep(store: Store, redactor: Redactor, run_id: str) -> list[RecordingRow]:
    """Commits one part at a time. Returns the rows that have lost anything, without their texts."""
    changed = list[RecordingRow]()
    for records in store.by_part(redactor.due()):
        files, swept, rewritten = dict[str, bytes | None](), [], list[Transcript]()
        stored = store.tables.transcripts([each.path for each in records if store.has_rows(each)])
        for record in records:
            redaction = redactor.of(record)
            assert redaction is not None
            clean = _without_taken_files(redactor.clean(record))
            swept.append(replace(clean, redacted=redaction.summary))
            try:
                if file := store.catalogue.correction_file(record):
                    correction = redact_correction(corrections.read(file), redaction)
                    files[f"{corrections.FOLDER}/{file.name}"] = corrections.serialise(correction)
            except DamagedError as error:
                store.failures[record.path], swept[-1] = str(error), replace(swept[-1], redacted="")
            if before := stored.get(record.path):
                after = redactor.redact(record, before)
                if after.recording.result_key != before.recording.result_key:
                    row = replace(after.recording, run_id=run_id, processed_at=datetime.now(UTC))
                    after = replace(after, recording=row)
                    changed.append(replace(row, text=None))
                rewritten += [after] if after.recording != before.recording else []
        folder = redactor.clean_folder(store.catalogue.folder)
        folder = replace(folder, must_compact=True) if rewritten else folder
        store.commit(swept, folder, transcripts=rewritten, files=files)
    return changed


def _without_taken_files(record: Record) -> Record:
    """Has a corrected recording's files written anew, as a person's may hold more than its rows."""
    if not record.correction:
        return record
    files = (
        each if each.rows in (MOVED, LEFT) else replace(each, rows="") for each in record.files
    )
    return replace(record, files=tuple(files))
