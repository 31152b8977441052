"""Redacts a transcript file that a person has edited, and leaves the rest of it as it is."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tapemill.text.readers.encoding import decode_text
from tapemill.text.readers.patterns import Redaction
from tapemill.text.readers.transcripts.word import is_zip
from tapemill.text.redaction.annotations import redact_annotations
from tapemill.text.redaction.documents import redact_document
from tapemill.text.redaction.markers import MARKER, find_matches, redact_texts

# What holds numbers and is not speech: a cue's number and times, TSV's and RTTM's times, and tags.
_NOT_SPEECH = re.compile(
    r"^(\d+[ \t]*\n)?\d+:[\d:.,]+ *--?> *\d+:[\d:.,]+.*|^\d+\t\d+\t|^SPEAKER \S+ \d+ \S+ \S+ "
    r"|</?[biuc]>|</v>|</?font[^>\n]*>|<[\d:.]+>|\bSPEAKER_\d+:?|^\[[\d:.]+\]|[\u202b\u202c]",
    re.MULTILINE,
)
_MOST_SPEAKERS = 20
_LABEL = re.compile(r"^(?:\u202b|\[[\d:]+\] )?(<v [^>\n]*>|[^\W\d][^\n:]{0,40}: )", re.MULTILINE)


def redact_content(file: Path, content: bytes, language: str, redaction: Redaction) -> bytes:
    """Returns a file's content without its secrets: as it is, or else changed and in UTF-8.

    It raises a UsageError for content that is not text.
    """
    if is_zip(content):
        return redact_document(file, content, lambda text: _hidden(text, language, redaction))
    text = decode_text(file, content)
    try:
        changed = _redact_json(text, language, redaction)
    except (ValueError, TypeError, LookupError, AttributeError):
        annotations = redact_annotations(text, language, redaction)
        changed = annotations or _redact_lines(text, language, redaction)
    return content if changed == text else changed.encode()


def _redact_lines(text: str, language: str, redaction: Redaction) -> str:
    hidden = _hidden(text, language, redaction)
    marked = "".join("\0" if place in hidden else char for place, char in enumerate(text))
    return re.sub("\0[\0 ]*(?<=\0)", MARKER, marked)


def _hidden(text: str, language: str, redaction: Redaction) -> set[int]:
    """Returns the places of the characters that belong to a secret."""
    hidden: set[int] = set()
    for view in _views(text):
        words = [match.span() for match in re.finditer(r"\S+", view)]
        places = [place for start, end in words for place in (*range(start, end), -1)]
        joined = " ".join(view[start:end] for start, end in words)
        for _, (start, end) in find_matches(joined, [language], redaction):
            hidden.update(places[start:end])
    return hidden


def _views(text: str) -> Iterator[str]:
    """Yields the text with parts blanked: with its labels, without them, and for each speaker.

    A label or another speaker's words may stand between the groups of a number.
    """
    header = text.partition("\n")[0].lower().split("\t")
    label = _LABEL
    if "speaker" in header:
        label = re.compile(rf"^(?:[^\t\n]*\t){{{header.index('speaker')}}}([^\t\n]*)", re.MULTILINE)
    yield (speech := _NOT_SPEECH.sub(lambda match: " " * len(match[0]), text))
    labels, chars = list(label.finditer(text)), list(speech)
    for each in labels:
        chars[each.start(1) : each.end(1)] = " " * len(each[1])
    yield (speech := "".join(chars))
    turns = list(itertools.pairwise([*(each.start() for each in labels), len(text)]))
    for name in [
        name for name, _ in Counter(each[1] for each in labels).most_common(_MOST_SPEAKERS)
    ]:
        yield " " * turns[0][0] + "".join(
            speech[start:end] if each[1] == name else " " * (end - start)
            for each, (start, end) in zip(labels, turns, strict=True)
        )


def _redact_json(text: str, language: str, redaction: Redaction) -> str:
    """Drops the words and tokens of a result that holds a secret, as they would spell it again."""
    result: dict[str, Any] = json.loads(text)
    segments, changed = result["segments"], False
    for channel in {each.get("channel") for each in segments}:
        own = [each for each in segments if each.get("channel") == channel]
        views = [
            [each["text"] for each in own],
            ["".join(word["word"] for word in each.get("words", ())) for each in own],
            [each.get("speaker") or "" for each in own],
        ]
        texts, _, names = found = [redact_texts(view, language, redaction) for view in views]
        changed |= found != views
        for each, new, name in zip(own, texts, names, strict=True):
            each.update({"text": new} | ({"speaker": name} if name else {}))
    whole = result.get("text", "")
    if not changed and redact_texts([whole], language, redaction) == [whole]:
        return text
    for each in segments:
        each.update(tokens=[])
        each.pop("words", None)
    result["text"] = "".join(each["text"] for each in segments)
    return json.dumps(result, ensure_ascii=False) + "\n"
