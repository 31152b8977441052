"""A person's text for a recording, with its times, as the output folder keeps it."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tapemill.tables import state
from tapemill.tables.commits import STATE


@dataclass(frozen=True)
class CorrectedWord:
    text: str  # as it was typed, with the space before it, if any
    start: int  # samples
    end: int


@dataclass(frozen=True)
class CorrectedSegment:
    channel: int
    speaker: str | None
    language: str
    words: tuple[CorrectedWord, ...]
    poorly_aligned: bool = False


@dataclass(frozen=True)
class Correction:
    content_hash: str  # of the file that it was timed against
    segments: tuple[CorrectedSegment, ...]  # by channel, and then in order of time
    model_text: str | None = None  # what it replaced, for `score`; redaction drops this

    @property
    def names_speakers(self) -> bool:
        return any(segment.speaker for segment in self.segments)


_STORED = TypeAdapter(Correction)


def folder_of(out: Path) -> Path:
    return out / STATE / "corrections"


def new_file(out: Path) -> Path:
    """Returns a name that goes into result keys. It is no hash, so redaction leaves them alone."""
    return folder_of(out) / f"{secrets.token_hex(12)}.json"


def read(file: Path) -> Correction:
    remedy = "run `tapemill correct` on its recording again, with a file or with --undo"
    return state.read_record(file, _STORED, remedy)


def write(file: Path, correction: Correction) -> None:
    state.write_record(file, _STORED, correction)
