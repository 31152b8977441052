"""What people have decided for single recordings: a correction, kept flags, or redaction."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tapemill.tables import corrections, disk, state
from tapemill.tables.commits import STATE
from tapemill.tables.folder import RecordingEntry


@dataclass(eq=False)
class Curated:
    """It follows a recording by path when the file changes, and by content when the path does."""

    paths: list[str]
    contents: list[str]  # the hashes that its file has had
    settings: dict[str, Any] = field(default_factory=dict)  # from `redo`, as typed
    redact: list[str] = field(default_factory=list)  # from `redo`
    correction: str | None = None  # the name of its file
    pinned: dict[str, Any] = field(default_factory=dict)  # settings that the correction relies on


_STORED = TypeAdapter(list[Curated])


class Curation:
    """To `save` it, the caller must hold the folder's lock."""

    def __init__(self, out: Path) -> None:
        self._out, self._file = out, out / STATE / "curation.json"
        remedy = "delete it to lose every correction and the flags that `redo` has kept"
        self.records = state.read_record(self._file, _STORED, remedy, default=[])
        self._by_path = {path: each for each in self.records for path in each.paths}
        self._by_content = {content: each for each in self.records for content in each.contents}

    def of(self, path: str) -> Curated | None:
        return self._by_path.get(path)

    def with_content(self, content_hash: str) -> Curated | None:
        return self._by_content.get(content_hash)

    def correction_file(self, record: Curated | None) -> Path | None:
        name = record and record.correction
        return corrections.folder_of(self._out) / name if name else None

    def assign(self, path: str, record: Curated | None, content_hash: str | None = None) -> None:
        """Moves a path to a record, or with None out of the one that it is in."""
        if (before := self._by_path.pop(path, None)) is not None:
            before.paths.remove(path)
        if record:
            record.paths.append(path)
            self._by_path[path] = record
            if content_hash and content_hash not in record.contents:
                record.contents.append(content_hash)
                self._by_content.setdefault(content_hash, record)

    def to_change(self, entry: RecordingEntry, entries: Mapping[str, RecordingEntry]) -> Curated:
        """Returns a record that only this recording has, with its earlier names and its copies."""
        before = self.of(entry.path) or Curated([entry.path], [])
        others = [
            path
            for path in before.paths
            if path in entries and entries[path].content_hash != entry.content_hash
        ]
        record = deepcopy(before)
        record.paths = [path for path in before.paths if path not in others]
        record.contents = [entry.content_hash] if entry.content_hash else []
        before.paths = others
        before.contents = [c for c in before.contents if others and c != entry.content_hash]
        self.records.append(record)
        self._by_path |= dict.fromkeys(record.paths, record)
        self._by_content |= dict.fromkeys(record.contents, record)
        return record

    def forget(self, paths: Collection[str], entries: Mapping[str, RecordingEntry]) -> None:
        """Drops what is kept for these recordings, unless another with rows still has it."""
        contents = {entries[path].content_hash for path in paths if path in entries}
        touched = {self.of(path) for path in paths}
        for path in paths:
            self.assign(path, None)
        for record in self.records:
            is_theirs = record in touched or contents & set(record.contents)
            if is_theirs and not any(path in entries for path in record.paths):
                # Its redaction stays, in case the same audio is ever transcribed again.
                record.paths, record.settings, record.correction, record.pinned = [], {}, None, {}
        if self.records:
            self.save()

    def save(self) -> None:
        """Stores the records, and then deletes the corrections that none of them names."""
        self.records = [
            each
            for each in self.records
            if (each.paths or each.contents) and (each.settings or each.redact or each.correction)
        ]
        state.write_record(self._file, _STORED, self.records)
        folder, named = corrections.folder_of(self._out), {each.correction for each in self.records}
        with disk.writing(folder):
            for name in set(disk.names(folder)) - named:
                (folder / name).unlink()
