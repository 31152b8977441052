"""Knows which rules of redaction each recording has, and takes secrets out of options.

Redaction is laid over finished rows, so adding a rule needs no model.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tapemill.configs.errors import UsageError
from tapemill.configs.options import Options
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import FolderRecord, Record
from tapemill.store.tables import parts
from tapemill.text.readers.patterns import Redaction, load_redaction
from tapemill.text.redaction.rows import (
    find_secrets,
    redact_settings,
)


@dataclass
class RuleCount:
    """What one rule takes out."""

    words: int = 0
    paths: set[str] = field(default_factory=set)
    texts: Counter[str] = field(default_factory=Counter)


class Redactor:
    """A recording has the folder's rules, and its own."""

    def __init__(self, catalogue: Catalogue, rules: Sequence[str] | None = None) -> None:
        """`rules` stand in for the folder's, where a run is about to change those."""
        self._catalogue, self._rules = (
            catalogue,
            catalogue.folder.redact if rules is None else rules,
        )
        self._loaded = functools.cache(self._load)
        self._cleaned = functools.cache(self._clean)

    def of(self, record: Record) -> Redaction | None:
        return self._loaded(record.redact)

    def covers(self, record: Record) -> bool:
        """Says whether any rule applies to the recording. It reads no file."""
        return record.state != "forgotten" and bool(self._rules or record.redact)

    def due(self) -> list[Record]:
        """Returns the recordings that have yet to get their present rules."""
        covered = filter(self.covers, self._catalogue.records.values())
        return [each for each in covered if each.redacted != self.summary(each)]

    def summary(self, record: Record) -> str:
        return redaction.summary if (redaction := self.of(record)) else ""

    def clean(self, record: Record) -> Record:
        """Returns the record without secrets in its options."""
        if not (self._rules or record.redact):
            return record
        before = record.options, record.kept, record.pinned
        options, kept, pinned = after = tuple(self._cleaned(own, record.redact) for own in before)
        return (
            record
            if after == before
            else replace(record, options=options, kept=kept, pinned=pinned)
        )

    def clean_folder(self, folder: FolderRecord) -> FolderRecord:
        """Returns the folder's record without anything that is secret for any recording."""
        records = self._catalogue.records.values()
        rules = tuple(sorted({rule for each in records if each.redact for rule in each.redact}))
        inputs = (replace(e, options=self._cleaned(e.options, rules)) for e in folder.inputs)
        return replace(folder, inputs=tuple(inputs))

    def preview(self) -> dict[str, RuleCount]:
        """Returns what each rule would take out of the stored rows, by the rule's name."""
        due = {each.path: self.of(each) for each in self.due() if each.state == "stored"}
        counts = {name: RuleCount() for own in due.values() if own for name in own.names}
        for transcript in parts.transcripts(self._catalogue.out, due):
            redaction = due[path := transcript.recording.path]
            for rule, words in find_secrets(transcript, redaction) if redaction else ():
                counts[rule].words += len(words)
                counts[rule].paths.add(path)
                counts[rule].texts["".join(words).strip().rstrip(".,;:!?")] += 1
        return counts

    def _clean(self, options: Options, own: tuple[str, ...]) -> Options:
        if not (redaction := self._loaded(own)):
            return options
        return options.without_secrets(redact_settings(options.settings, redaction))

    def _load(self, own: tuple[str, ...]) -> Redaction | None:
        try:
            return load_redaction([*self._rules, *own])
        except UsageError as error:
            raise UsageError(
                f"{error} {self._catalogue.out} is redacted with that file. To go on without it, "
                "give --redact none, and then --redact for each rule that should hold."
            ) from error
