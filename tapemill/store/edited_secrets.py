"""Finds and takes out secrets in the files that hold a person's text: edited and undone ones."""

import functools
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tapemill import disk
from tapemill.configs.errors import UsageError
from tapemill.disk import atomic_write, remove_leftovers
from tapemill.hashing import content_hash
from tapemill.store.catalogue import Catalogue
from tapemill.store.file_names import file_stamp, is_edited, locate
from tapemill.store.folder import Store
from tapemill.store.records import Record, WrittenFile
from tapemill.store.redactor import Redactor
from tapemill.store.tables import parts
from tapemill.text.readers.encoding import read_bytes
from tapemill.text.readers.transcripts import MAX_BYTES
from tapemill.text.redaction.edited_files import redact_content

log = logging.getLogger(__name__)


class EditedSecrets:
    """A file can be saved again at any time, so every command looks at each one's size and time."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._redactor, self._out = catalogue, Redactor(catalogue), catalogue.out
        self._unedited: dict[int, dict[str, str]] = {}  # new stamps, by record and name
        self.unreadable: dict[Path, str] = {}  # with the cause

    def find(self) -> Iterator[tuple[Path, bytes]]:
        """Yields each file that holds a secret, with what it should hold."""
        self._unedited, self.unreadable = {}, {}
        for record in filter(self._redactor.covers, self._catalogue.records.values()):
            undone = (self._out / name for name in record.undone)
            for file in (*self._edited(record), *filter(file_stamp, undone)):
                try:
                    content = read_bytes(file, MAX_BYTES)
                    if (redacted := self._redacted(record, file, content)) != content:
                        yield file, redacted
                except UsageError as error:
                    self.unreadable[file] = (
                        f"{error} It cannot be redacted, so it is not published."
                    )

    def remove(self, store: Store) -> None:
        for file, content in self.find():
            with disk.writing(file):
                remove_leftovers(file)
                with atomic_write(file) as temporary:
                    disk.write_file(temporary, content)
            log.warning("%s holds a person's text, and has been redacted in place.", file)
        for cause in self.unreadable.values():
            log.warning("%s", cause)
        records = []
        for number, stamps in self._unedited.items():
            record = self._catalogue.records[number]
            files = (
                replace(file, stamp=stamps.get(file.name, file.stamp)) for file in record.files
            )
            records.append(replace(record, files=tuple(files)))
        store.commit(records)

    def publishable(self, record: Record, written: WrittenFile) -> bytes:
        """Returns a file's content, without a secret that was saved even a moment ago."""
        content = (file := locate(self._out, written.name)).read_bytes()
        if not self._redactor.covers(record) or content_hash(content) in written.hashes:
            return content
        return self._redacted(record, file, content)

    def _edited(self, record: Record) -> Iterator[Path]:
        for written in record.files:
            if (stamp := file_stamp(file := locate(self._out, written.name))) != written.stamp:
                if is_edited(self._out, written):
                    yield file
                else:
                    self._unedited.setdefault(record.id, {})[written.name] = stamp

    def _redacted(self, record: Record, file: Path, content: bytes) -> bytes:
        redaction, language = self._redactor.of(record), self._languages.get(record.path) or "en"
        return redact_content(file, content, language, redaction) if redaction else content

    @functools.cached_property
    def _languages(self) -> dict[str, str | None]:
        return dict(parts.rows(self._out, "recordings", ["path", "language"]))
