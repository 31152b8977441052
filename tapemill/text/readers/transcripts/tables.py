"""Reads a transcript from CSV or TSV, as tapemill writes it and as spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.text.readers.sheets import normalise_column
from tapemill.text.readers.transcripts.lines import TextLine

_TEXT = ("text", "transcript", "transcription", "utterance", "content", "speech", "dialogue")
_SPEAKER = re.compile(r"speaker.*|name|participant|who|person|voice|role")
_TIME = re.compile(r"(start|begin|end|stop|time|in|out)(time|stamp|code|ms|s)?")
_HEADER_LINES = 50  # a title and notes may come before the header
_FAILED_FORMULA = re.compile(r"#(NAME\?|VALUE!|REF!|ERROR!)|Err:\d+")

_Row = tuple[int, list[str]]  # with the number of its first line


def from_table(file: Path, text: str) -> list[TextLine] | None:
    """Returns None for a file that is no table."""
    lines, is_sheet = text.split("\n"), file.suffix.lower() in (".csv", ".tsv")
    for number, line in enumerate(lines[:_HEADER_LINES]):
        is_prose = not is_sheet and bool(re.search(r", |[.?!]$", line))
        for separator in "" if is_prose else "\t,;|":
            header = [normalise_column(cell) for cell in line.split(separator)]
            has_others = any(_SPEAKER.fullmatch(name) or _TIME.fullmatch(name) for name in header)
            is_whole = len(header) > 1 or not re.search("[\t,;|]", line)
            if any(name in _TEXT for name in header) and (has_others or (is_sheet and is_whole)):
                rows = _rows(file, lines[number + 1 :], number + 2, separator)
                return list(_lines(file, header, rows, separator))
    if is_sheet and re.search("\t" if file.suffix.lower() == ".tsv" else '[\t,;"]', text):
        raise UsageError(f"{file}, line 1: no column is named text. Add a header row with one.")
    return None


def _rows(file: Path, lines: Sequence[str], first: int, separator: str) -> Iterator[_Row]:
    next_row, at = re.compile(rf"\n[\d:.]+[{separator}][\d:.]+[{separator}]"), 0
    while at < len(lines):
        rest = (f"{lines[number]}\n" for number in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            cells, count = next(reader), reader.line_num
            if any(map(next_row.search, cells)):
                raise csv.Error("a quotation mark is not closed in its row")
        except csv.Error as error:
            if separator != "\t":
                raise UsageError(
                    f"{file}, line {first + at}: {error}. Check that line's quotes."
                ) from error
            # Somebody typed that mark in an editor, so it is text, and the row ends with its line.
            cells, count = list(map(_unquoted, lines[at].split("\t"))), 1
        yield first + at, cells
        at += count


def _unquoted(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _lines(
    file: Path, header: Sequence[str], rows: Iterable[_Row], separator: str
) -> Iterator[TextLine]:
    column = next(header.index(name) for name in _TEXT if name in header)
    named = [number for number, name in enumerate(header) if _SPEAKER.fullmatch(name)]
    names = min(named, key=lambda number: not header[number].startswith("speaker"), default=None)
    for line, cells in rows:
        filled = [cell for cell in cells if cell.strip()]
        if not filled or list(map(normalise_column, cells[: len(header)])) == header:
            continue
        text, speaker = "".join(cells[column : column + 1]), ""
        if len(cells) == 1 and re.search(r"[^\W\d]", cells[0]):  # a row that goes on in a new line
            text = cells[0]
        elif any(cells[len(header) :]) and column == len(header) - 1:  # typed without quotes
            text = f"{separator} ".join(filter(None, cells[column:]))
            text = re.sub(r"(?<=\d), (?=\d{3}\b)", ",", text)
        elif any(cells[len(header) :]) or (not text.strip() and _has_stray_text(header, cells)):
            raise UsageError(
                f"{file}, line {line}: its cells do not fit the header. Put the words in the "
                "column for text, in double quotes if they contain the separator."
            )
        if _FAILED_FORMULA.fullmatch(text.strip()):
            raise UsageError(
                f"{file}, line {line}: a spreadsheet took this text for a formula. Type it again, "
                "after an apostrophe."
            )
        if names is not None and len(cells) > 1:
            speaker = _as_typed("".join(cells[names : names + 1])).strip()
        yield TextLine(_as_typed(text), speaker or None, is_timed=True)


def _has_stray_text(header: Sequence[str], cells: Sequence[str]) -> bool:
    pairs = zip(header, cells, strict=False)
    return any(
        _TIME.fullmatch(name) and re.fullmatch(r"\D*[^\W\d]\D*|.*[^\W\d]{3}.*", cell)
        for name, cell in pairs
    )


def _as_typed(cell: str) -> str:
    """Drops the apostrophe that keeps a spreadsheet from reading a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", cell)
