"""Reads a glossary: the names and terms that the model should spell correctly."""

import csv
from pathlib import Path

from tapemill.text.readers.encoding import read_text

_MAX_BYTES = 100_000


def read_glossary(path: Path) -> tuple[str, ...]:
    """Returns the distinct terms, one per line or cell. A line that starts with # is a comment."""
    lines = [line.strip() for line in read_text(path, _MAX_BYTES).split("\n")]
    terms = []
    for line in lines:
        if not line.startswith("#"):
            separator = next((mark for mark in "\t;" if mark in line), ",")
            terms += next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return tuple(dict.fromkeys(" ".join(term.split()) for term in terms if term.strip()))
