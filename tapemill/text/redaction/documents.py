"""Redacts an edited Word document: its text, tracked changes, comments, notes and headers."""

import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from tapemill.text.readers.transcripts.word import DELETED, INSERTED, MARKS, W, open_document
from tapemill.text.redaction.markers import MARKER

_TEXTS = (f"{W}t", f"{W}delText")
_Find = Callable[[str], Collection[int]]  # gives the places of a text's secret characters


def redact_document(file: Path, content: bytes, find: _Find) -> bytes:
    """Returns the content as it is if it has no secret. It raises a UsageError for no document."""
    from docx.opc.oxml import parse_xml, serialize_part_xml

    open_document(file, content)
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        parts, changed = {name: old.read(name) for name in old.namelist()}, False
    for name, xml in parts.items():
        if name.endswith(".xml") and W.strip("{}").encode() in xml:
            root = parse_xml(xml)  # type: ignore[arg-type]
            # A secret may read on only with the changes accepted, rejected, or all in view.
            views = (list(_pieces(root, skipped)) for skipped in (DELETED, INSERTED, ()))
            if sum(_redact(view, find) for view in views):
                parts[name], changed = serialize_part_xml(root), True
    if not changed:
        return content
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, part in parts.items():
            new.writestr(name, part)
    return saved.getvalue()


def _pieces(parent: Any, skipped: Sequence[str]) -> Iterator[tuple[Any, str]]:
    """Yields each piece of text with its element, which is None for a break."""
    for node in parent:
        if node.tag in _TEXTS:
            yield node, node.text or ""
        elif node.tag in MARKS:
            yield None, MARKS[node.tag]
        elif node.tag not in (*skipped, f"{W}pPr"):
            yield from _pieces(node, skipped)
            yield None, "\n" * (node.tag == f"{W}p")


def _redact(pieces: Sequence[tuple[Any, str]], find: _Find) -> bool:
    whole, start = "".join(text for _, text in pieces), 0
    hidden = find(whole)
    marked = "".join("\0" if place in hidden else char for place, char in enumerate(whole))
    spans = {match.start(): match.end() for match in re.finditer("\0[\0 ]*(?<=\0)", marked)}
    gone = {place for first, last in spans.items() for place in range(first, last)}
    for node, text in pieces:
        places, start = range(start, start + len(text)), start + len(text)
        if node is not None and not gone.isdisjoint(places):
            node.text = "".join(MARKER * (n in spans) if n in gone else whole[n] for n in places)
            node.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return bool(spans)
