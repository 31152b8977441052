"""Finds the reference texts to score against: files in a folder, or an output's corrections."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapemill.configs.errors import DamagedError, RunError, UsageError
from tapemill.correction.labels import split_labels
from tapemill.inputs.companions import Companions
from tapemill.inputs.paths import printable
from tapemill.store.folder import read_catalogue
from tapemill.store.tables import corrections
from tapemill.store.tables.corrections import Correction
from tapemill.text.readers.transcripts import read_lines
from tapemill.text.words import split_text, term

REFERENCES = Companions((".txt", ".srt", ".vtt"), "reference transcripts", "--references")


@dataclass(frozen=True)
class Reference:
    origin: str
    text: str


def from_file(file: Path, speakers: set[str], heard: str) -> Reference:
    """Leaves out times and speakers' labels. `heard` tells a label from words before a colon."""
    lines = read_lines(file)
    lines = lines and split_labels(lines, speakers, list(map(term, split_text(heard))))
    return Reference(printable(file), "\n".join(line.text for line in lines))


def from_corrections(folders: Sequence[Path]) -> Mapping[str, Reference]:
    """Returns the corrected texts by path. Where two folders have one, the first counts."""
    found: dict[str, Reference] = {}
    for folder in folders:
        for path, correction in corrections_in(folder):
            origin = f"the correction in {printable(folder)}"
            found.setdefault(path, Reference(origin, correction.text()))
    if not found:
        raise UsageError(
            f"No recording in {' or '.join(map(printable, folders))} has been corrected, so there "
            "is nothing to score against. Give --references a folder of TXT, SRT or VTT files."
        )
    return found


def corrections_in(out: Path) -> Iterator[tuple[str, Correction]]:
    catalogue = read_catalogue(out)
    for path, record in catalogue.stored.items():
        if file := catalogue.correction_file(record):
            try:
                yield path, corrections.read(file)
            except DamagedError as error:
                raise RunError(f"{path}: {error}") from error
