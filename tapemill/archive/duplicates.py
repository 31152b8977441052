"""Finds stored rows that a recording can take over, because its content and settings match."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tapemill.configs.result_keys import ResultKey
from tapemill.runtime.context import RunContext
from tapemill.tables.folder import RecordingEntry
from tapemill.tables.schemas import RecordingRow
from tapemill.types import Recording


@dataclass(frozen=True)
class Duplicate:
    entry: RecordingEntry  # perhaps the recording's own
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
        """Prefers the recording's own rows. A failure is never copied to another path."""
        context = self._context
        if context.selection.redo or recording.path in context.failures:
            return None
        accepted = context.accepted_keys(recording)
        others = (path for key in accepted for path in self._paths.get(key.transcription, ()))
        for path in itertools.chain([recording.path], others):
            entry = self._entries.get(path)
            if entry and (entry.status != "failed" or self._stays_failed(recording, entry)):
                for key in accepted:
                    if key.transcription == ResultKey.transcription_of(entry.result_key):
                        return Duplicate(entry, str(key))
        return None

    def _stays_failed(self, recording: Recording, entry: RecordingEntry) -> bool:
        retried = entry.retry or "failed" in self._context.settings.run.only
        return entry.path == recording.path and not retried
