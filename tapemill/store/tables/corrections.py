"""A person's text for a recording, with its times, as the output folder keeps it."""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tapemill.configs.errors import DamagedError, storage_error
from tapemill.store.tables.commits import STATE

FOLDER = f"{STATE}/corrections"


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


def new_name() -> str:
    """Returns a name that goes into result keys. It is no hash, so redaction leaves them alone."""
    return f"{secrets.token_hex(12)}.json"


def read(file: Path) -> Correction:
    try:
        return _STORED.validate_python(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError) as error:
        raise DamagedError(
            f"Its correction, {file}, is missing or damaged. Restore that, or run `tapemill "
            "correct` on the recording again, with a file or with --undo."
        ) from error
    except OSError as error:
        raise storage_error(error, file) from error


def serialise(correction: Correction) -> bytes:
    text = json.dumps(_STORED.dump_python(correction), ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # which JSON reads back
