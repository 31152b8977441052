"""Finds the reference texts to score against: files in a folder, or an output's corrections."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from posixpath import splitext

from tapemill.configs.errors import DamagedError, RunError, UsageError
from tapemill.correction.labels import split_labels
from tapemill.correction.titles import without_title
from tapemill.inputs.companions import Companions
from tapemill.inputs.paths import printable
from tapemill.store.folder import read_catalogue
from tapemill.store.tables import corrections
from tapemill.store.tables.corrections import Correction
from tapemill.text.readers.transcripts import Heard, read_lines

REFERENCES = Companions(
    (".txt", ".srt", ".vtt", ".sbv", ".docx", ".tsv", ".csv"),
    "reference transcripts",
    "--references",
)


WHOLE = None  # in place of a channel's number

Files = Mapping[int | None, Path]  # a recording's references, by channel


@dataclass(frozen=True)
class Reference:
    origin: str
    texts: Mapping[int | None, str]  # by channel


def find_files(paths: Sequence[str], folder: Path, split: Collection[str]) -> dict[str, Files]:
    """Returns each path's references. A `split` recording may have `x.ch0.txt` and so on."""
    found: dict[str, Files] = {p: {WHOLE: f} for p, f in REFERENCES.match(paths, folder).items()}
    endings = (re.search(r"\.ch(\d+)$", name.lower()) for name in REFERENCES.list_files(folder))
    by_channel = defaultdict[str, dict[int | None, Path]](dict)
    for number in sorted({int(match[1]) for match in endings if match}):
        named = {"{}.ch{number}{}".format(*splitext(path), number=number): path for path in split}
        for name, file in REFERENCES.match(list(named), folder).items():
            by_channel[named[name]][number] = file
    return found | by_channel


def from_files(files: Files, speakers: set[str], heard: Mapping[int | None, str]) -> Reference:
    """Leaves out titles, times and speakers' labels. `heard` tells those from speech."""
    texts = {}
    for channel, file in files.items():
        text = [heard.get(channel, "")]
        lines, terms = read_lines(file, text), Heard(text).terms
        lines = lines and split_labels(without_title(file, lines, terms), speakers, terms)
        texts[channel] = "\n".join(line.text for line in lines)
    return Reference(", ".join(map(printable, files.values())), texts)


def from_corrections(folders: Sequence[Path]) -> Mapping[str, Reference]:
    """Returns the corrected texts by path. Where two folders have one, the first counts."""
    found: dict[str, Reference] = {}
    for folder in folders:
        for path, correction in corrections_in(folder):
            origin = f"the correction in {printable(folder)}"
            found.setdefault(path, Reference(origin, {WHOLE: correction.text()}))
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
