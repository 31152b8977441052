"""Finds stored rows that a recording can take over, because its content and settings match."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tapemill.configs.result_keys import ResultKey
from tapemill.runtime.context import RunContext
from tapemill.store.tables.folder import RecordingEntry
from tapemill.store.tables.rows import RecordingRow
from tapemill.types import Recording


@dataclass(frozen=True)
class Duplicate:
    path: str  # perhaps the recording's own, if only its metadata has changed
    result_key: str  # that the rows get, with the recording's metadata


class Duplicates:
    """`entries` is a live view of the output folder. Call `add` for each row that joins it."""

    def __init__(self, context: RunContext, entries: Mapping[str, RecordingEntry]) -> None:
        self._context, self._entries = context, entries
        self._paths: dict[str, list[str]] = defaultdict(list)  # by their keys' `transcription`
        for entry in entries.values():
            self.add(entry)

    def add(self, row: RecordingEntry | RecordingRow) -> None:
        if row.status != "failed":
            self._paths[ResultKey.transcription_of(row.result_key)].append(row.path)

    def find(self, recording: Recording) -> Duplicate | None:
        """Prefers the recording's own rows. A failure is never copied."""
        context = self._context
        if context.selection.redo or recording.path in context.failures:
            return None
        accepted = {key.transcription: key for key in context.accepted_keys(recording)}
        others = (path for each in accepted for path in self._paths.get(each, ()))
        for path in itertools.chain([recording.path], others):
            entry = self._entries.get(path)
            stored = entry.result_key if entry and entry.status != "failed" else ""
            if key := accepted.get(ResultKey.transcription_of(stored)):
                redacted = stored.removeprefix(ResultKey.before_redaction(stored))
                return Duplicate(path, f"{key}{redacted}")
        return None
