"""Prints what `search` found."""

import itertools
import json
import sys
from collections.abc import Iterator

from tapemill.formatting import escape_controls, format_duration
from tapemill.text.search.hits import Hit

_BLOCK = 500  # lines that are written at once


def print_hits(hits: Iterator[Hit], as_json: bool, filtered: bool) -> None:
    """JSON is one array, with a line for each hit."""
    lines = (json.dumps(vars(hit)) for hit in hits) if as_json else map(_line, hits)
    opening, between, found = *(("[\n", ",\n") if as_json else ("", "\n")), False
    while block := list(itertools.islice(lines, _BLOCK)):
        sys.stdout.write((between if found else opening) + between.join(block))
        found = True
    if as_json:
        print("\n]" if found else "[]")
    elif found:
        print()
    else:
        print("No hits with these filters." if filtered else "No hits.", file=sys.stderr)


def _line(hit: Hit) -> str:
    whole, hundredths = divmod(round(hit.start_time * 100), 100)
    said = escape_controls(f"{hit.speaker}: {hit.context}" if hit.speaker else hit.context)
    return f"{escape_controls(hit.path)}\t{format_duration(whole)}.{hundredths:02}\t{said}"
