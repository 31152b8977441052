"""Reads speaker turns from RTTM files, as other diarizers and annotation tools write them."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from tapemill.configs.errors import UsageError
from tapemill.text.readers.encoding import read_bytes, read_text

_FILE_LIMIT = 50_000_000  # a hundred hours of talk take about 10 MB
_LATEST = 10**7  # seconds
# The other kinds of line that NIST defines. They say nothing about turns.
_OTHER_KINDS = re.compile(
    r"SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
)
_NOT_GIVEN = "<NA>"
# A confidence and a look-ahead time may follow the name. A lone whole number belongs to the name.
_AFTER_NAME = re.compile(r"(?: (?:<NA>|[0-9.,]+)){2}$| (?:<NA>|[0-9]*[.,][0-9]+)$", re.IGNORECASE)


class RttmTurn(NamedTuple):
    channel: int  # from 0
    speaker: str
    start: float
    end: float


@dataclass(frozen=True)
class RttmFile:
    """Only the digest is compared, so moving the file redoes nothing and editing it does."""

    digest: str
    path: Path = field(compare=False)

    @classmethod
    def of(cls, value: Any) -> "RttmFile | None":
        if value is None or isinstance(value, cls):
            return value
        if not isinstance(value, str | Path):
            raise ValueError("it takes the name of an RTTM file")
        path = Path(value)  # its name counts too, as that picks among several recordings' lines
        content = os.fsencode(path.stem) + b"\0" + read_bytes(path, _FILE_LIMIT)
        return cls(xxhash.xxh3_128_hexdigest(content), path)

    def turns(self) -> list[RttmTurn]:
        """Returns the turns. In a file about several recordings, they are those of its namesake."""
        by_recording: dict[str, list[RttmTurn]] = {}
        for recording, turn in self._lines():
            by_recording.setdefault(recording, []).append(turn)
        if len(by_recording) < 2:
            return next(iter(by_recording.values()), [])
        own = {rttm_name(name).casefold() for name in (self.path.stem, Path(self.path.stem).stem)}
        if not (found := [name for name in by_recording if name.casefold() in own]):
            raise UsageError(
                f"{self.path} is about several recordings, such as "
                f"{' and '.join(list(by_recording)[:2])}. Give each a file with its own name."
            )
        return [turn for name in found for turn in by_recording[name]]

    def _lines(self) -> Iterator[tuple[str, RttmTurn]]:
        text = unicodedata.normalize("NFC", read_text(self.path, _FILE_LIMIT))
        for number, line in enumerate(text.split("\n"), 1):
            cells = line.partition(";;")[0].split()
            if not cells or cells[0].startswith("#") or _OTHER_KINDS.fullmatch(cells[0].upper()):
                continue
            try:
                yield _parse(cells)
            except ValueError as error:
                raise UsageError(
                    f"{self.path}, line {number}: {error}. A line reads like "
                    "`SPEAKER talk 1 12.50 3.25 <NA> <NA> Ann <NA> <NA>`, with the start and the "
                    "duration in seconds."
                ) from error


def rttm_name(name: str) -> str:
    """Returns a name as one RTTM field, which can hold no space and start no comment."""
    return re.sub(r"\s|;(?=;)|[\x00-\x1f\x7f-\x9f]", "_", unicodedata.normalize("NFC", name))


def _parse(cells: list[str]) -> tuple[str, RttmTurn]:
    if cells[0].upper() != "SPEAKER":
        raise ValueError(f"it starts with {cells[0]!r:.40}, not with SPEAKER")
    # Tools write names with their spaces, so the fields are found from the two that are unused.
    unused = (at for at in range(5, len(cells) - 1) if cells[at].upper() == _NOT_GIVEN)
    at = next(unused, 5)
    if len(cells) < at + 3:
        raise ValueError(f"it has {len(cells)} fields, and no speaker's name")
    channel, start, duration = cells[at - 3 : at]
    name = _AFTER_NAME.sub("", " ".join(cells[at + 2 :]))
    if name.upper() == _NOT_GIVEN:
        raise ValueError("it has no speaker's name")
    if _NOT_GIVEN in name.upper():
        raise ValueError("it has too many fields, and may be two lines joined")
    first = _seconds("start", start)
    turn = RttmTurn(_channel(channel), name, first, first + _seconds("duration", duration))
    return " ".join(cells[1 : at - 3]), turn


def _channel(text: str) -> int:
    """RTTM counts channels from 1, or as A and B. Some tools write 0 for the only one."""
    if re.fullmatch("[0-9]{1,4}", text):
        return max(int(text) - 1, 0)
    if text.upper() in ("A", "B", _NOT_GIVEN):
        return int(text.upper() == "B")
    raise ValueError(f"its channel, {text!r:.40}, is not a whole number")


def _seconds(what: str, text: str) -> float:
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LATEST:
        raise ValueError(f"its {what}, {text!r:.40}, is not a number from 0 to {_LATEST:,}")
    return seconds
