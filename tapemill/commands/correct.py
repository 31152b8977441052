"""Makes a person's file the text of a recording, and takes that back."""

import contextlib
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tapemill import disk
from tapemill.archive.output import FolderOutput
from tapemill.archive.scan import Job
from tapemill.commands.editing import Editing, editing
from tapemill.commands.names import find_records
from tapemill.configs.changes import stored_values
from tapemill.configs.errors import DamagedError, LostSourceError, RecordingError, UsageError
from tapemill.configs.options import Options
from tapemill.correction.building import build_correction, read_correction
from tapemill.formats.result import spoken_text, whole_text
from tapemill.formatting import format_duration
from tapemill.inputs.reading import refreshed
from tapemill.stages.audio.stage import hashed
from tapemill.store.file_names import edited_files, file_hash, locate
from tapemill.store.records import NONE, TAKEN, Record, WrittenFile
from tapemill.store.resolver import Resolver, damage_of, last_seen
from tapemill.store.tables import corrections
from tapemill.store.tables.commits import SCRATCH, Files
from tapemill.store.tables.corrections import Correction
from tapemill.store.tables.rows import Transcript
from tapemill.text.readers.repeated_text import without_spaces
from tapemill.text.redaction.transcripts import redact_correction
from tapemill.types import SAMPLE_RATE, Recording

UNDONE = "undone"  # the folder that keeps the text of corrections that were taken back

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
    with editing(out, cache) as opened:
        return _Corrector(opened, name).correct([file])


def correct_edited(out: Path, cache: str | None = None) -> Iterator[Corrected | UsageError]:
    """Takes in every edited file. One that is refused does not stop the others."""
    with editing(out, cache) as opened:
        opened.reconciler.update(deadline=0)  # so that moved recordings' files have their names
        by_source = defaultdict(list)
        for file, record in edited_files(opened.store.catalogue):
            by_source[record.source].append(file)
        for source, files in by_source.items():
            try:
                yield _Corrector(opened, source).correct(files)
            except UsageError as error:
                yield error


def undo(out: Path, name: str, cache: str | None = None) -> tuple[str, Path]:
    """Returns the recording's path, and the file that keeps the person's text."""
    with editing(out, cache) as opened:
        corrector = _Corrector(opened, name)
        return corrector.path, out / corrector.undo()


class _Corrector:
    """Changes one recording's correction, in the commit that stores its new rows."""

    def __init__(self, opened: Editing, name: str) -> None:
        self._context, self._store, self._reconciler = opened
        catalogue = self._catalogue = self._store.catalogue
        with_rows = filter(self._store.has_rows, catalogue.stored.values())
        self._record = find_records(catalogue, [name], with_rows, "no recording")[0]
        self._resolver, self.path = Resolver(catalogue), self._record.path
        self._stored = self._store.tables.transcripts([self.path])[self.path]

    def correct(self, files: Sequence[Path]) -> Corrected:
        values = stored_values(self._stored.recording.settings)
        pins = {key: values[key] for key in _PINNED} | {"align.enabled": True}
        recording = self._resolver.again(
            self._file(), replace(self._record, pinned=Options(None, pins))
        )
        file = _one_of(files, self._stored)
        hashes = {each.resolve(): file_hash(each) for each in files}
        try:
            built = build_correction(self._context, recording, self._stored, file)
        except LostSourceError as error:
            raise _unreadable(self.path, error.cause) from error
        correction = replace(built.correction, model_text=self._model_text())
        if redaction := self._reconciler.redactor.of(self._record):
            correction = redact_correction(correction, redaction)
        # Without rules or redaction on top, the person's file says what the rows will.
        agrees = not (redaction or self._context.settings_of(recording).export.replace.pairs)

        def taken_in(own: WrittenFile) -> WrittenFile:
            taken = hashes.get(locate(self._store.path, own.name).resolve())
            return replace(own, hashes=(taken,), rows=TAKEN * agrees) if taken else own

        record = replace(
            self._record,
            correction=(name := corrections.new_name()),
            pinned=Options(None, pins | (_SPEAKER_PINS if correction.names_speakers else {})),
            files=tuple(map(taken_in, self._record.files)),
        )
        content, draft = corrections.serialise(correction), self._store.path / SCRATCH / name
        with self._scratch(draft, content):
            recording = replace(self._resolver.again(recording, record), correction=draft)
            self._export(recording, record, {f"{corrections.FOLDER}/{name}": content})
        segments = built.correction.segments()
        poor = [
            (each.words[0].start / SAMPLE_RATE, each.words[-1].end / SAMPLE_RATE)
            for each in segments
            if corrections.POORLY_ALIGNED in each.flags
        ]
        speakers = list(dict.fromkeys(each.speaker for each in segments if each.speaker))
        return Corrected(self.path, built.kept, built.new, built.removed, poor, speakers)

    def undo(self) -> str:
        """Returns the path of the file that keeps the person's text, below the output folder."""
        if not (correction := self._record.correction):
            raise UsageError(f"{self.path} has no correction, so nothing was changed.")
        stem = posixpath.basename(self.path).encode()[:200].decode(errors="ignore")
        name = f"{UNDONE}/{stem}.{self._record.id}-{correction[:6]}.txt"
        record = replace(
            self._record, correction=None, pinned=NONE, undone=(*self._record.undone, name)
        )
        typed = self._correction()
        text = "".join(_lines(typed)) if typed else whole_text(self._stored.segments) + "\n"
        self._export(self._resolver.again(self._file(), record), record, {name: text.encode()})
        return name

    def _file(self) -> Recording:
        """Returns the recording's file, if that is still the one that its rows were made from."""
        row, context = self._stored.recording, self._context
        if self._record.damaged:
            raise UsageError(f"{self.path}: {damage_of(self._store.path)}")
        if row.status == "failed":
            raise UsageError(f"{self.path} has failed, so it cannot be corrected: {row.error}")
        try:
            now = refreshed(context.filesystem, last_seen(self._record))
            now = now if now.content_hash else hashed(context, now)
        except RecordingError as error:
            raise _unreadable(self.path, error) from error
        if now.content_hash != row.content_hash:
            raise UsageError(f"{self.path} has changed since its rows were made. Run it first.")
        return now

    def _correction(self) -> Correction | None:
        with contextlib.suppress(DamagedError):  # correcting again is the remedy for that
            file = self._catalogue.correction_file(self._record)
            return corrections.read(file) if file else None
        return None

    def _model_text(self) -> str | None:
        if "corrected" not in self._stored.recording.flags:
            return spoken_text(self._stored.segments)
        return earlier.model_text if (earlier := self._correction()) else None

    def _export(self, recording: Recording, record: Record, files: Files) -> None:
        if obstacle := self._resolver.obstacle(self._resolver.of_records([record])[0]):
            raise UsageError(f"{self.path}: {obstacle}")
        FolderOutput(self._context, self._store, self._reconciler, files=files).run(
            [Job(recording, record)]
        )
        if error := self._context.failures.get(self.path):
            raise _unreadable(self.path, error)

    @contextlib.contextmanager
    def _scratch(self, file: Path, content: bytes) -> Iterator[None]:
        """Has the file exist for `export` to read. If the command dies, the next one deletes it."""
        with disk.writing(file):
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(content)
        try:
            yield
        finally:
            shutil.rmtree(file.parent, ignore_errors=True)


def _lines(correction: Correction) -> Iterator[str]:
    """Yields a correction as plain text that `correct` reads again."""
    for segment in correction.segments():
        time = format_duration(segment.words[0].start / SAMPLE_RATE)
        label = f"{segment.speaker}: " if segment.speaker else ""
        yield f"[{time}] {label}{segment.text}\n"


def _one_of(files: Sequence[Path], stored: Transcript) -> Path:
    """Returns the file to read, if all of a recording's edited files say the same."""
    path, texts = stored.recording.path, set()
    for file in files if len(files) > 1 else ():
        lines = read_correction(file, stored)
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
