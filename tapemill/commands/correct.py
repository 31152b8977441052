"""Makes a person's file the text of a recording, and takes that back."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from tapemill.archive.curator import Curator
from tapemill.archive.output import FolderOutput
from tapemill.archive.redactor import Redactor
from tapemill.archive.stored_settings import as_stored
from tapemill.commands.last_options import last_options
from tapemill.commands.names import resolve_paths
from tapemill.configs.copies import without_spaces
from tapemill.configs.errors import LostSourceError, RecordingError, RunError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.correction.building import BuiltCorrection, build_correction, read_lines
from tapemill.formats.file_index import edited_files, file_hash
from tapemill.formats.result import spoken_text
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.reading import refreshed
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.publishing.destinations import publish_again
from tapemill.redaction.rows import redact_correction
from tapemill.report import refresh_report
from tapemill.runtime.context import RunContext
from tapemill.runtime.coordinator import process
from tapemill.stages.audio.stage import hashed
from tapemill.stages.pipeline import graph
from tapemill.tables import corrections, parts
from tapemill.tables.folder import OutputFolder
from tapemill.tables.schemas import Transcript
from tapemill.types import Recording

# A correction's channels and language mean something only with the values that it was timed with.
_PINNED = ("audio.track", "audio.channels", "audio.channel_names", "decode.task")
_SPEAKER_PINS = {"speakers.enabled": False, "speakers.rttm": None}  # where labels say who spoke


@dataclass(frozen=True)
class Corrected:
    path: str
    kept: int  # words
    new: int
    removed: int
    poorly_aligned: Sequence[tuple[float, float]]  # seconds
    speakers: Sequence[str]


def correct(out: Path, name: str, file: Path, cache: str | None = None) -> Corrected:
    with _corrector(out, cache) as corrector:
        return corrector.correct(corrector.resolve(name), [file])


def correct_edited(out: Path, cache: str | None = None) -> Iterator[Corrected | UsageError]:
    """Takes in every edited file. One that is refused does not stop the others."""
    with _corrector(out, cache) as corrector:
        by_path = defaultdict(list)
        for file, path in edited_files(out):
            by_path[path].append(file)
        for path, files in by_path.items():
            try:
                yield corrector.correct(corrector.resolve(path), files)
            except UsageError as error:
                yield error


def undo(out: Path, name: str, cache: str | None = None) -> str:
    with _corrector(out, cache) as corrector:
        corrector.undo(path := corrector.resolve(name))
    return path


@contextlib.contextmanager
def _corrector(out: Path, cache: str | None) -> Iterator["_Corrector"]:
    parts.check_output(out)
    options = last_options(out)
    settings = load_settings(options.config, options.settings, cache=cache)
    with OutputFolder(out) as folder, RunContext.create(graph(), settings) as context:
        folder.update_state("caches", add=[str(context.cache.folder)])
        yield _Corrector(context, folder)
        refresh_report(out)
        publish_again(out)


class _Corrector:
    def __init__(self, context: RunContext, folder: OutputFolder) -> None:
        self._context, self._folder, settings = context, folder, context.settings
        self._curator = Curator(context, folder.path, folder.entries())
        self._curation = self._curator.curation
        self._redactor = Redactor(context, folder, self._curation)
        self._files = TranscriptFiles(folder, settings.export, settings.subtitles)

    def resolve(self, name: str) -> str:
        entries = self._folder.entries()
        sources = {entry.source: entry.path for entry in entries.values()}
        return resolve_paths(self._folder.path, [name], entries, sources, "no recording")[0]

    def correct(self, path: str, files: Sequence[Path]) -> Corrected:
        stored, recording = self._load(path)
        file = _one_of(files, stored)
        hashes = {each.resolve(): file_hash(each) for each in files if each.is_file()}
        try:
            built = build_correction(self._context, recording, stored, file)
        except LostSourceError as error:
            raise _unreadable(path, error.cause) from error
        self._store(recording, built, stored)
        # Without rules or redaction on top, the person's file says what the rows will.
        rules = self._context.settings_of(recording).export.replace.pairs
        agrees = not rules and not self._redactor.of(self._curation.of(path))
        self._files.take_in(path, hashes, keep=agrees)
        self._export(recording)
        segments = built.correction.segments
        poor = [
            (each.words[0].start / SAMPLE_RATE, each.words[-1].end / SAMPLE_RATE)
            for each in segments
            if each.poorly_aligned
        ]
        speakers = list(dict.fromkeys(each.speaker for each in segments if each.speaker))
        return Corrected(path, built.kept, built.new, built.removed, poor, speakers)

    def undo(self, path: str) -> None:
        entries, record = self._folder.entries(), self._curation.of(path)
        if not (record and record.correction) and "corrected" not in entries[path].flags:
            raise UsageError(f"{path} has no correction, so nothing was changed.")
        _, recording = self._load(path)
        record = self._curation.to_change(entries[path], entries)
        unpinned = {key: attrgetter(key)(self._context.settings) for key in _SPEAKER_PINS}
        overrides = dict(recording.overrides) | {
            k: unpinned[k] for k in unpinned if k in record.pinned
        }
        record.correction, record.pinned = None, {}
        self._curation.save()
        self._export(replace(recording, overrides=tuple(overrides.items())))

    def _load(self, path: str) -> tuple[Transcript, Recording]:
        stored = self._folder.transcripts([path])[path]
        if stored.recording.status == "failed":
            raise UsageError(
                f"{path} has failed, so it cannot be corrected: {stored.recording.error}"
            )
        recording = as_stored(self._context, stored.recording, self._curation.of(path))
        try:
            now = refreshed(self._context.filesystem, recording)
            content = now.content_hash or hashed(self._context, now).content_hash
        except RecordingError as error:
            raise _unreadable(path, error) from error
        if content != recording.content_hash:
            raise UsageError(f"{path} has changed since its rows were made. Run it first.")
        return stored, replace(now, content_hash=content)

    def _store(self, recording: Recording, built: BuiltCorrection, stored: Transcript) -> None:
        """The correction is stored before its rows, which the next run makes if this one dies."""
        entries, values = self._folder.entries(), self._context.values_of(recording)
        record = self._curation.to_change(entries[recording.path], entries)
        correction = replace(built.correction, model_text=self._model_text(stored))
        file = corrections.new_file(self._folder.path)
        if redaction := self._redactor.of(record):
            correction = redact_correction(correction, redaction)
        corrections.write(file, correction)
        record.correction = file.name
        record.pinned = {key: values[key] for key in _PINNED} | {"align.enabled": True}
        record.pinned |= _SPEAKER_PINS if correction.names_speakers else {}
        self._curation.save()

    def _model_text(self, stored: Transcript) -> str | None:
        if "corrected" not in stored.recording.flags:
            return spoken_text(stored.segments)
        with contextlib.suppress(RunError):  # correcting again is the remedy for a damaged file
            file = self._curation.correction_file(self._curation.of(stored.recording.path))
            return corrections.read(file).model_text if file else None
        return None

    def _export(self, recording: Recording) -> None:
        context, path = self._context, recording.path
        pending = [self._curator.attach(recording)]
        with FolderOutput(
            context, self._folder, self._files, (), pending, self._curator, self._redactor
        ) as output:
            process(context, pending, output)
        self._files.finish()
        if error := context.failures.get(path):
            raise _unreadable(path, error)


def _one_of(files: Sequence[Path], stored: Transcript) -> Path:
    """Returns the file to read, if all of a recording's edited files say the same."""
    path, texts = stored.recording.path, set()
    for file in files if len(files) > 1 else ():
        lines = read_lines(file, stored)
        texts.add(
            tuple((line.speaker, char) for line in lines for char in without_spaces(line.text))
        )
    if len(texts) > 1:
        raise UsageError(
            f"{' and '.join(map(str, files))} were each edited, and differ. Name the one to take, "
            f"as in `tapemill correct OUT {path} FILE`, and delete the other."
        )
    return files[0]


def _unreadable(path: str, error: Exception) -> UsageError:
    return UsageError(f"{path} cannot be read: {error}")
