"""Reads the text of a Word document, with its tracked changes as accepted."""

import io
import logging
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tapemill.configs.errors import UsageError

log = logging.getLogger(__name__)

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
DELETED, INSERTED = (f"{W}del", f"{W}moveFrom"), (f"{W}ins", f"{W}moveTo")
MARKS = {f"{W}tab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}

_MOST_UNPACKED = 500_000_000  # bytes


def is_zip(content: bytes) -> bool:
    return content.startswith(b"PK\3\4")


def open_document(file: Path, content: bytes) -> Any:
    import docx  # slow to import, and seldom needed

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(each.file_size for each in archive.infolist()) > _MOST_UNPACKED:
                raise ValueError(f"it unpacks to over {_MOST_UNPACKED:,} bytes")
        return docx.Document(io.BytesIO(content))
    except Exception as error:  # the errors of zip, XML and python-docx share no base
        raise UsageError(
            f"{file} is not a Word document that can be read. Save it again as DOCX, without a "
            "password, or as plain text."
        ) from error


def word_text(file: Path, content: bytes) -> str:
    """Returns it as plain text. Headings, comments, footnotes and text boxes are not speech."""
    document = open_document(file, content)
    styles = {each.style_id: each.name or "" for each in document.styles}
    return "".join(_blocks(file, document.element.body, styles))


def _blocks(file: Path, parent: Any, styles: Mapping[str, str]) -> Iterator[str]:
    for node in parent:
        if node.tag == f"{W}p":
            text, style = "".join(_texts(node)), node.find(f"{W}pPr/{W}pStyle")
            is_joined = any(node.find(f"{W}pPr/{W}rPr/{tag}") is not None for tag in DELETED)
            name = "" if style is None else styles.get(style.get(f"{W}val"), "")
            if name.startswith("Heading") and text.strip():
                log.info("%s: the heading %.60r is not taken for speech.", file, text)
            elif name not in ("Title", "Subtitle"):
                yield text + "\n\n" * (not is_joined)
        elif node.tag == f"{W}tr":
            cells = ("".join(_blocks(file, cell, styles)) for cell in node.iterfind(f"{W}tc"))
            yield "\t".join(" ".join(cell.split()) for cell in cells) + "\n\n"
        elif node.tag not in DELETED:
            yield from _blocks(file, node, styles)


def _texts(parent: Any) -> Iterator[str]:
    for node in parent:
        if node.tag == f"{W}t":
            yield node.text or ""
        elif node.tag in MARKS:
            yield MARKS[node.tag]
        elif node.tag not in (*DELETED, f"{W}pPr", f"{W}txbxContent"):
            yield from _texts(node)
