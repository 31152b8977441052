"""Chooses the reader for a transcript's file."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.text.readers.encoding import decode_text, read_bytes
from tapemill.text.readers.transcripts.cues import from_cues, has_cues
from tapemill.text.readers.transcripts.heard import Heard
from tapemill.text.readers.transcripts.lines import TextLine
from tapemill.text.readers.transcripts.plain import from_plain_text
from tapemill.text.readers.transcripts.results import from_json
from tapemill.text.readers.transcripts.tables import from_table
from tapemill.text.readers.transcripts.word import is_zip, word_text
from tapemill.text.scripts import is_spoken

MAX_BYTES = 100_000_000  # JSON with word times takes about 1.2 MB an hour

# Control characters count as spaces. A no-break space stays only before punctuation, as in French.
_SPACES = re.compile(r"(?:[\x00-\x1f\x7f-\x9f\u2028\u2029 ]|\xa0(?=[\w\s]))+")
_NOT_TEXT = re.compile(r"\.(doc|odt|pages|pdf|rtf|xlsx?|ods|ass|ssa|rttm|ctm|eaf|textgrid)")
_OTHER_MARKUP = re.compile(
    r"\s*(\{\\rtf|%PDF|<\?xml|<!doctype|<html|\[Script Info\])", re.IGNORECASE
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # in text that was copied from a terminal
_ENTITY = re.compile(r"&(?:[a-zA-Z]+|#\d+|#x[\da-fA-F]+);")


def read_transcript(file: Path, unedited: Sequence[str] = ()) -> list[TextLine]:
    """Returns the lines that hold text. Labels such as `Ann:` are still in it.

    `unedited` holds the stored segments' texts in order of time. Where a file says the same thing
    twice, they tell which copy was edited. They also tell speech from a heading or a time.
    """
    found = read_lines(file, unedited)
    if not any(is_spoken(each.text) for each in found):
        raise UsageError(f"{file} holds no words, so nothing was changed. Was it saved whole?")
    return found


def read_lines(file: Path, unedited: Sequence[str] = ()) -> list[TextLine]:
    """Does the same for a file that may be empty."""
    suffix, content = file.suffix.lower(), read_bytes(file, MAX_BYTES)
    if not _NOT_TEXT.fullmatch(suffix):
        is_word = suffix == ".docx" or is_zip(content)
        text = word_text(file, content) if is_word else decode_text(file, content)
    if _NOT_TEXT.fullmatch(suffix) or _OTHER_MARKUP.match(text):
        raise UsageError(
            f"{file} is not DOCX, SRT, VTT, SBV, CSV, TSV, JSON or plain text. Save it as one of "
            "those."
        )
    if suffix == ".json":
        found = from_json(file, text, unedited)
    elif (rows := from_table(file, text)) is not None:
        found = rows
    else:
        lines = _COLOUR.sub("", text).split("\n")
        read = (
            from_cues(file, lines, unedited)
            if has_cues(lines)
            else from_plain_text(lines, Heard(unedited))
        )
        found = [replace(e, text=_ENTITY.sub(lambda m: html.unescape(m[0]), e.text)) for e in read]
    found = [replace(each, text=_SPACES.sub(" ", each.text).strip()) for each in found]
    return [each for each in found if each.text]
