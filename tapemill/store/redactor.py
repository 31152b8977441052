"""Knows which rules of redaction each recording has, and takes secrets out of options.

Redaction is laid over finished rows, so adding a rule needs no model.
"""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import config_values, reset_keys
from tapemill.configs.options import Options
from tapemill.configs.settings import Settings
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import FolderRecord, Record
from tapemill.store.tables import parts
from tapemill.store.tables.rows import Transcript
from tapemill.text.readers.patterns import Redaction, added, load_redaction
from tapemill.text.redaction.transcripts import (
    find_secrets,
    redact_settings,
    redact_transcript,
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
        self._applied = set[Redaction]()
        self._taken = defaultdict[int, Counter[str]](Counter)  # each record's words, by rule

    def of(self, record: Record) -> Redaction | None:
        return self._loaded(_own_rules(record))

    def redact(self, record: Record, transcript: Transcript) -> Transcript:
        """Returns the rows without what the recording's rules match, and counts those words."""
        if not (redaction := self.of(record)):
            return transcript
        redacted = redact_transcript(transcript, redaction)
        self._applied.add(redaction)
        if redacted.recording.result_key != transcript.recording.result_key:
            found = Counter(rule for rule, own in find_secrets(transcript, redaction) for _ in own)
            self._taken[record.id] |= found  # a run may redact the old rows, and then new ones
        return redacted

    def taken(self) -> dict[str, int]:
        """Returns how many words each rule has taken out, by the rule's name."""
        counts = Counter({name: 0 for each in self._applied for name in each.names})
        for own in self._taken.values():
            counts.update(own)
        return dict(counts)

    def covers(self, record: Record) -> bool:
        """Says whether any rule applies to the recording. It reads no file."""
        return record.state != "forgotten" and bool(self._rules or record.redact)

    def due(self) -> list[Record]:
        """Returns the recordings that have yet to get their present rules."""
        return [
            each
            for each in self._catalogue.records.values()
            if (self.covers(each) and each.redacted != self.summary(each))
            or (each.state == "forgotten" and self.clean(each) != each)
        ]

    def summary(self, record: Record) -> str:
        return redaction.summary if (redaction := self.of(record)) else ""

    def clean(self, record: Record) -> Record:
        """Returns the record without secrets in its options."""
        if not (self._rules or _own_rules(record)):
            return record
        before = record.options, record.kept, record.pinned
        options, kept, pinned = after = tuple(
            self._cleaned(own, _own_rules(record)) for own in before
        )
        return (
            record
            if after == before
            else replace(record, options=options, kept=kept, pinned=pinned)
        )

    def clean_folder(self, folder: FolderRecord) -> FolderRecord:
        """Returns the folder's record without anything that is secret for any recording."""
        records = self._catalogue.records.values()
        rules = tuple(
            sorted({rule for each in records if each.redact for rule in _own_rules(each)})
        )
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
                "give --redact none, and then --redact for each rule that should hold. Give those "
                "to `redo` if that named the file."
            ) from error


def with_rules(folder: FolderRecord, command: Options, settings: Settings) -> FolderRecord:
    """Returns the folder's record with a command's rules, and any new ones in its settings file."""
    ends = "export.redact" in reset_keys(settings.run.reset) or "none" in settings.export.redact
    rules, config = ((), None) if ends else (folder.redact, folder.config)
    if command.config is not None:
        config = command.config if command.config and not ends else None
    elif config:
        with contextlib.suppress(UsageError):  # the recordings that need the file say so
            rules = tuple(added(rules, added((), config_values(config).get("export.redact", ()))))
    return replace(folder, redact=tuple(added(rules, settings.export.redact)), config=config)


def _own_rules(record: Record) -> tuple[str, ...]:
    """Nothing is left of a forgotten recording for its rules to guard, so their files may go."""
    return () if record.state == "forgotten" else record.redact
