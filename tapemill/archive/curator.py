"""Gives recordings their corrections and the flags that `redo` kept, also after a rename."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.loading import as_overrides
from tapemill.inputs.paths import on_disk
from tapemill.runtime.context import RunContext
from tapemill.tables.curation import Curated, Curation
from tapemill.tables.folder import RecordingEntry
from tapemill.types import Overrides, Recording


class Curator:
    def __init__(
        self, context: RunContext, out: Path, entries: Mapping[str, RecordingEntry]
    ) -> None:
        self.curation, self._context, self._out = Curation(out), context, out
        self._entries = dict(entries) if self.curation.records else {}  # as the run found them
        self._own: dict[str, Overrides] = {}  # by path; those from the manifest
        self._parsed: dict[str, Overrides] = {}

    def attach(self, recording: Recording) -> Recording:
        """Returns the recording with what is kept for its path. That outranks the manifest."""
        record = self.curation.of(recording.path)
        if record is None and recording.path not in self._own:
            return recording
        own = self._own.setdefault(recording.path, recording.overrides)
        kept = self._overrides(record, recording.path) if record else ()
        overrides = tuple(sorted((dict(own) | dict(kept)).items()))
        return replace(
            recording, overrides=overrides, correction=self.curation.correction_file(record)
        )

    def follow(self, recordings: Sequence[Recording]) -> list[Recording]:
        """Does `attach` for recordings that have been hashed, so that renamed ones are known."""
        if not self.curation.records:
            return list(recordings)
        moved = [self._follow(each.path, each.content_hash) for each in recordings]
        if any(moved) and not self._context.cache.read_only:
            self.curation.save()
        return list(map(self.attach, recordings))

    def _follow(self, path: str, content: str | None) -> bool:
        entry, own = self._entries.get(path), self.curation.of(path)
        if content is None or (entry and entry.content_hash == content):
            return False
        if own and content in own.contents:
            return False
        other = self.curation.with_content(content)
        takes_other = not own or (other and other.correction) or self._was_renamed(content)
        self.curation.assign(path, other if takes_other else own, content)
        return bool(own or other)

    def _was_renamed(self, content: str) -> bool:
        """Says whether this content had another name, as when two files swap theirs."""
        for entry in self._entries.values():
            if entry.content_hash == content:
                try:
                    found = self._context.filesystem.stat(on_disk(entry.source))
                except (OSError, RecordingError):
                    return True
                if (found.size, found.mtime_ns) != (entry.size, entry.mtime_ns):
                    return True
        return False

    def _overrides(self, record: Curated, path: str) -> Overrides:
        values = record.settings | record.pinned
        if (text := json.dumps(values)) not in self._parsed:
            try:
                self._parsed[text] = as_overrides(values)
            except UsageError as error:
                raise UsageError(
                    f"The flags that `redo` kept for {path} no longer work. {error} Or drop them "
                    f"with `tapemill redo {self._out} PATTERN --undo`."
                ) from error
        return self._parsed[text]
