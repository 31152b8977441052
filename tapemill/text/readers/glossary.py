"""Reads a glossary: the names and terms that the model should spell correctly."""

import csv
import functools
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.hashing import digest
from tapemill.text.readers.encoding import read_text

MOST_TERMS = 50_000
_MAX_BYTES = 5_000_000
_MOST_LISTED = 223  # as many as could fit in Whisper's prompt


class Terms(tuple[str, ...]):
    """A glossary's terms. They are hashed once, as they are part of every window's identity."""

    @functools.cached_property
    def _digest(self) -> str:
        return digest(sorted(self))[:16]

    def __hash__(self) -> int:
        return int(self._digest, 16)

    @property
    def summary(self) -> list[str] | str:
        """What each row of `recordings` holds: the terms, or a count and a hash of many."""
        return list(self) if len(self) <= _MOST_LISTED else f"{len(self)} terms, {self._digest}"


def read_glossary(path: Path) -> tuple[str, ...]:
    """Returns the distinct terms, one per line or cell. A line that starts with # is a comment."""
    lines = [line.strip() for line in read_text(path, _MAX_BYTES).split("\n")]
    terms = []
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            continue
        separator = next((mark for mark in "\t;" if mark in line), ",")
        try:
            terms += next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise UsageError(
                f"{path}, line {number} is too long for a term. Put each term on a line of its own."
            ) from error
    return tuple(dict.fromkeys(" ".join(term.split()) for term in terms if term.strip()))
