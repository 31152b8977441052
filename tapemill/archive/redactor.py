"""Keeps secrets out of an output folder: from new rows, and from all that it holds already.

Redaction is no part of a result key. It is laid over finished rows, so adding it needs no model.
"""

import contextlib
import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from tapemill.configs.errors import UsageError
from tapemill.configs.hashing import digest
from tapemill.configs.redaction import Redaction, added, load_redaction
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.formatting import pluralise
from tapemill.publishing.destinations import warn_of_earlier_copies
from tapemill.redaction.files import redact_file
from tapemill.redaction.rows import SETTING, redact_correction, redact_settings, redact_transcript
from tapemill.report import refresh_report
from tapemill.runtime.context import RunContext
from tapemill.runtime.purging import purge
from tapemill.tables import corrections, last_run, parts, state
from tapemill.tables.curation import Curated, Curation
from tapemill.tables.folder import OutputFolder
from tapemill.tables.last_run import RunOptions
from tapemill.tables.schemas import Transcript

log = logging.getLogger(__name__)


class Redactor:
    """The run's `export.redact` is added to the folder's, and holds for later runs too."""

    def __init__(self, context: RunContext, folder: OutputFolder, curation: Curation) -> None:
        self._context, self._folder, self._curation = context, folder, curation
        before = state.read(folder.path, "redact")
        self._rules = added(before, context.settings.export.redact)
        self._loaded: dict[tuple[str, ...], Redaction | None] = {}
        # All that is secret anywhere. It is for what belongs to no one recording.
        self._anywhere = self._load([rule for each in curation.records for rule in each.redact])
        if self._rules != list(before):
            state.write(folder.path, "redact", self._rules)
        if before and not self._rules:
            log.warning("Redaction has ended. Rows stay redacted until they are transcribed again.")
        self._caches = {context.cache.folder, *map(Path, state.read(folder.path, "caches"))}

    def of(self, record: Curated | None) -> Redaction | None:
        return self._load(record.redact if record else ())

    def apply(self, transcript: Transcript) -> Transcript:
        """Returns the rows to store. The cache goes first, so that no crash can leave it behind."""
        row = transcript.recording
        if not (redaction := self.of(self._curation.of(row.path))):
            return transcript
        redacted = redact_transcript(transcript, redaction)
        for cache in self._caches if row.content_hash else ():
            purge(cache, self._context.graph.storages(), str(row.content_hash))
        return redacted

    def remember(self, options: RunOptions, kind: last_run.Kind) -> None:
        if self._anywhere:
            settings = redact_settings(options.settings, self._anywhere)
            changed = [key for key, value in settings.items() if value is not options.settings[key]]
            options = RunOptions(options.config, settings, tuple({*options.redacted, *changed}))
        last_run.write(self._folder.path, options, kind)

    def sweep(self, files: TranscriptFiles) -> None:
        """Redacts what the folder holds, once for each change of the rules. It can be repeated."""
        out, records = self._folder.path, self._curation.records
        own = sorted((each.paths, each.redact) for each in records if each.redact)
        if not self._anywhere:
            if state.read(out, "redacted"):
                state.write(out, "redacted", [])
            return
        if state.read(out, "redacted") == (
            done := digest(self._anywhere.summary, self._rules, own),
        ):
            return
        self._sweep_state()
        count = sum(self._sweep_part(part, files) for part in parts.numbers(out, "recordings"))
        self._sweep_files(files)
        self._folder.compact(now=True)
        refresh_report(out)
        state.write(out, "redacted", [done])
        if count:
            warn_of_earlier_copies(out)
            log.info("Redacted words in %s that had rows already.", pluralise(count, "recording"))

    def _sweep_state(self) -> None:
        for kind in get_args(last_run.Kind):
            if options := last_run.read(self._folder.path, kind):
                self.remember(options, kind)
        for record in self._curation.records:
            if redaction := self.of(record):
                record.settings = redact_settings(record.settings, redaction)
                record.pinned = redact_settings(record.pinned, redaction)
                if file := self._curation.correction_file(record):
                    corrections.write(file, redact_correction(corrections.read(file), redaction))
        if self._curation.records:
            self._curation.save()

    def _sweep_part(self, part: int, files: TranscriptFiles) -> int:
        """Returns the number of recordings that lost words."""
        stored = self._folder.transcripts(list(self._due(part)))
        stamp = {"run_id": self._context.run_id, "processed_at": datetime.now(UTC)}
        new = [
            replace(each, recording=replace(each.recording, **stamp))  # type: ignore[arg-type]
            for each in map(self.apply, stored.values())
        ]
        self._folder.commit(new)
        files.write(new)
        return sum(
            each.recording.text != stored[each.recording.path].recording.text for each in new
        )

    def _due(self, part: int) -> Iterator[str]:
        rows = parts.read(self._folder.path, "recordings", part, ["path", "settings"]).to_pylist()
        for row in rows:
            redaction = self.of(self._curation.of(row["path"]))
            if redaction and json.loads(row["settings"]).get(SETTING) != redaction.summary:
                yield row["path"]

    def _sweep_files(self, files: TranscriptFiles) -> None:
        """Rewrites the files that a crash left behind, and redacts the edited ones in place."""
        stale = files.find_stale()
        for _, entries in itertools.groupby(stale, lambda entry: self._folder.part(entry.path)):
            files.write(self._folder.transcripts([entry.path for entry in entries]).values())
        languages = dict(parts.rows(self._folder.path, "recordings", ["path", "language"]))
        for file, path in files.foreign():
            redaction = self.of(self._curation.of(path)) if path else self._anywhere
            if redaction and redact_file(file, languages.get(path) or "en", redaction):
                log.warning("%s was edited, and has been redacted in place.", file)

    def _load(self, own: Sequence[str]) -> Redaction | None:
        if (rules := tuple(dict.fromkeys([*self._rules, *own]))) not in self._loaded:
            with _remembered_rules(self._folder.path):
                self._loaded[rules] = load_redaction(rules)
        return self._loaded[rules]


@contextlib.contextmanager
def _remembered_rules(out: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(
            f"{error} {out} is redacted with that file. To go on without it, give --redact none, "
            "and then --redact for each rule that should hold."
        ) from error
