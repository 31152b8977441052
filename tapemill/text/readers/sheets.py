"""Reads a table from Parquet, or from CSV as spreadsheets save it. Every cell becomes text."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.text.readers.encoding import decode_text, read_bytes

_MAX_BYTES = 256 << 20
_MAX_ROWS = 2_000_000
_SENTINEL = "\x04"  # appended to the text; it ends up in a cell if a quote is never closed
_HEADER_LINES = 50  # a title and notes may come before the header


@dataclass(frozen=True)
class SheetRow:
    place: str  # such as "line 7"
    cells: dict[str, str]  # by lower-case column name; empty cells are left out


def normalise_column(column: str) -> str:
    """Normalises a column name, so that `Channel names` equals `channel_names`."""
    return re.sub(r"[\W_]", "", column.lower())


def read_sheet(path: Path, keys: Collection[str]) -> list[SheetRow]:
    """Returns the rows below the header, without blank rows and repeated headers.

    The header is the first row with a cell whose `plain_name` is in `keys`.
    """
    data = read_bytes(path, _MAX_BYTES)
    refuse_workbook(path, data)
    lines = (
        _parquet(path, data)
        if data.startswith(b"PAR1")
        else _csv(path, decode_text(path, data), keys)
    )
    header: list[str] = []
    rows = []
    for place, cells in lines:
        lowered = [cell.lower() for cell in cells]
        if not header and any(normalise_column(cell) in keys for cell in cells):
            header = lowered
            if duplicates := [name for name in header if name and header.count(name) > 1]:
                raise UsageError(
                    f"{path}, {place}: two columns are named {duplicates[0]}. Rename one."
                )
        elif header and any(cells) and lowered != header:
            if any(cells[len(header) :]):
                raise UsageError(
                    f"{path}, {place}: it has {len(cells)} cells, but the header has "
                    f"{len(header)}. If a cell contains the separator, put it in double quotes."
                )
            named = zip(header, cells, strict=False)
            rows.append(SheetRow(place, {name: cell for name, cell in named if name and cell}))
    if not header:
        raise UsageError(f"{path}, line 1: no column is named path. Add a header row with one.")
    return rows


def refuse_workbook(path: Path, data: bytes) -> None:
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{path} is a workbook. Save it as CSV, in UTF-8.")


def _csv(path: Path, text: str, keys: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    if text.count("\n") > _MAX_ROWS:
        raise UsageError(f"{path} has over {_MAX_ROWS:,} rows. Split it over several runs.")
    first_lines = [line[:10_000] for line in text.split("\n", _HEADER_LINES)[:_HEADER_LINES]]

    def columns(separator: str) -> int:
        rows = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            for line in first_lines
        )
        return next(
            (len(row) for row in rows if any(normalise_column(cell) in keys for cell in row)), 0
        )

    return csv_rows(path, text, max(",;\t|", key=columns))


def csv_rows(path: Path, text: str, separator: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's place, such as "line 7", and its cells."""
    line = 1
    reader = csv.reader(
        io.StringIO(f"{text}\n{_SENTINEL}"), delimiter=separator, skipinitialspace=True
    )
    try:
        for cells in reader:
            if cells == [_SENTINEL]:
                return
            if cells and cells[-1].endswith(_SENTINEL):
                raise csv.Error("a quotation mark is never closed")
            yield f"line {line}", [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}. Check that line's quotes.") from error


def _parquet(path: Path, data: bytes) -> Iterator[tuple[str, list[str]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows > _MAX_ROWS:
            raise UsageError(f"{path} has over {_MAX_ROWS:,} rows. Split it over several runs.")
        table = file.read()
    except (OSError, pa.ArrowException) as error:
        raise UsageError(f"{path} is damaged: {error}. Write it again.") from error
    yield "its schema", [name.strip() for name in table.column_names]
    for number, values in enumerate(
        zip(*(column.to_pylist() for column in table.columns), strict=True), 1
    ):
        yield f"row {number}", [_as_text(value) for value in values]


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return "" if value is None or value != value else str(value).strip()  # NaN is pandas' null
