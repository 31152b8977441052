"""Renders a transcript as text to read: plain, as a reading copy, or as a Word document."""

import bisect
import io
import itertools
import math
import posixpath
import zipfile
from collections.abc import Sequence

from tapemill.formats.result import ResultSegment, Transcription, written_language
from tapemill.formatting import format_duration
from tapemill.store.tables.rows import RecordingRow
from tapemill.text.words import ends_sentence, join_texts, without_controls

_PAUSE = 2  # seconds
_PARAGRAPH_SECONDS = 45  # after which a reading copy's paragraph ends with its sentence
_RIGHT_TO_LEFT = ("ar", "fa", "he", "ps", "sd", "ur", "yi")

_Paragraph = Sequence[ResultSegment]


def plain_text(result: Transcription, dialogue: bool, starts: Sequence[float]) -> str:
    """Returns a line for each segment, or else for each turn or each of a person's paragraphs."""
    segments = result["segments"]
    lines = (
        _paragraphs(segments, starts, math.inf) if dialogue or starts else [[s] for s in segments]
    )
    return "".join(f"{_label(each)}{_text(each)}\n" for each in lines)


def reading_copy(result: Transcription, starts: Sequence[float]) -> str:
    paragraphs = _paragraphs(result["segments"], starts, _PARAGRAPH_SECONDS)
    return "\n".join(f"{_time(each)}{_label(each)}{_text(each)}\n" for each in paragraphs)


def docx(row: RecordingRow, result: Transcription, starts: Sequence[float]) -> bytes:
    """Returns the reading copy under a title, which `correct` knows by its style."""
    from docx import Document  # slow to import, and seldom needed
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    document, title = Document(), without_controls(posixpath.basename(row.path))
    language = written_language(row.language, row.settings)
    properties = document.core_properties
    properties.title, properties.author, properties.comments = title, "tapemill", ""
    for each in document.styles.element.iter(qn("w:lang")) if language else ():
        each.set(qn("w:val"), language)  # for the spelling checker
    document.add_paragraph(title, "Title")
    document.add_paragraph(f"Length {format_duration(row.duration or 0)}", "Subtitle")
    for own in _paragraphs(result["segments"], starts, _PARAGRAPH_SECONDS):
        paragraph = document.add_paragraph()
        paragraph.add_run(_time(own)).italic = True
        paragraph.add_run(_label(own)).bold = True
        speech = paragraph.add_run(_text(own))
        if language in _RIGHT_TO_LEFT:
            speech.font.rtl = True
            paragraph.paragraph_format.element.get_or_add_pPr().append(OxmlElement("w:bidi"))
    document.save(saved := io.BytesIO())
    return _undated(saved)


def _undated(saved: io.BytesIO) -> bytes:
    """Returns a zip file without the time of writing, so that the same rows give the same bytes."""
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _paragraphs(
    segments: Sequence[ResultSegment], starts: Sequence[float], seconds: float
) -> list[list[ResultSegment]]:
    """Breaks at a new speaker, and at the `starts` of a person's paragraphs.

    Without those, it breaks after a sentence that a long pause follows, or that ends past
    `seconds`. In a text with no punctuation at all, each segment counts as a sentence.
    """
    found = [[segment] for segment in segments[:1]]
    is_punctuated = any(ends_sentence(each["text"], "") for each in segments)
    for last, segment in itertools.pairwise(segments):
        if starts:
            is_due = len({bisect.bisect(starts, each["start"]) for each in (last, segment)}) > 1
        else:
            is_long = segment["start"] - found[-1][0]["start"] > seconds
            is_due = (is_long or segment["start"] - last["end"] > _PAUSE) and (
                not is_punctuated or ends_sentence(last["text"].rpartition(" ")[2], segment["text"])
            )
        voices = {(each.get("channel"), each.get("speaker")) for each in (last, segment)}
        if is_due or len(voices) > 1:
            found.append([])
        found[-1].append(segment)
    return found


def _time(paragraph: _Paragraph) -> str:
    return f"[{format_duration(math.floor(paragraph[0]['start']))}] "


def _label(paragraph: _Paragraph) -> str:
    return without_controls(f"{paragraph[0]['speaker']}: ") if "speaker" in paragraph[0] else ""


def _text(paragraph: _Paragraph) -> str:
    return join_texts(without_controls(segment["text"]).strip() for segment in paragraph)
