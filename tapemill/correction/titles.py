"""Tells a title block above a transcript, such as its name, date and participants, from speech."""

import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from rapidfuzz.distance import LCSseq

from tapemill.correction.labels import label_of
from tapemill.formatting import pluralise
from tapemill.text.readers.transcripts import TextLine, is_name
from tapemill.text.readers.transcripts.heard import terms_of
from tapemill.text.words import ends_sentence

log = logging.getLogger(__name__)

_MOST_LINES = 30
_FACT = re.compile(
    r"(date|duration|length|(start |end )?time|location|file( ?name)?)\s*(:[^?!]{0,40}$|\d|$)"
    r"|(audio file|transcript|.*\.(mp[34]|wav|m4a))$",
    re.IGNORECASE,
)
_ABOUT = re.compile(r"\b(transcri|recorded|conducted|interview(ed)? (with|by|of)\b)", re.IGNORECASE)
_COMPARED = 300  # words, from the start of the text


def without_title(file: Path, lines: Sequence[TextLine], heard: Sequence[str]) -> list[TextLine]:
    """Drops the first lines if they are set off, look like a title and were not heard.

    `heard` are the terms of the recording's stored words.
    """
    labels = [label_of(line) for line in lines[: _MOST_LINES + 1]]
    spoken = [own[1] if own else e.text for e, own in itertools.zip_longest(lines, labels)]
    is_fact = [bool(_FACT.match(line.text)) for line in lines[: _MOST_LINES + 1]]
    is_turn = [e.is_timed or bool(e.speaker) for e in lines[: _MOST_LINES + 1]]
    later = lines[len(lines) // 2 :]
    has_form = any([*is_turn, *labels]) or any(re.search(r"[.?!。]", line.text) for line in later)
    count, is_title = 0, False
    for number, (line, below) in enumerate(itertools.pairwise(lines[: len(labels) * has_form])):
        if not is_fact[number]:
            is_sentence = ends_sentence(line.text, "") and not _ABOUT.search(line.text)
            if is_turn[number] or is_sentence or _was_heard(spoken, number, heard):
                break
        # One line of a block must be more than a turn without its full stop.
        has_name = " " in spoken[number] and spoken[number][0].isupper() and is_name(spoken[number])
        is_title |= is_fact[number] or (has_name if labels[number] else not line.text[0].islower())
        is_apart = (below.paragraph or 0) > (line.paragraph or 0) + 1 or is_turn[number + 1]
        if is_apart or (not labels[number] and (labels[number + 1] or is_fact[number])):
            if not is_title:
                break
            count, is_title = number + 1, not is_apart
    if count:
        log.info(
            "%s: %s above the text, starting with %.60r, taken for a title and not for speech.",
            file,
            pluralise(count, "line"),
            lines[0].text,
        )
    return list(lines[count:])


def _was_heard(texts: Sequence[str], number: int, heard: Sequence[str]) -> bool:
    """Says whether half of a line's words match heard ones that the later lines leave over."""
    own = terms_of(texts[number])
    words = (word for text in texts[number + 1 :] for word in terms_of(text))
    later = list(itertools.islice(words, _COMPARED))
    start = list(heard[: 2 * _COMPARED])
    return 2 * (LCSseq.similarity(own + later, start) - LCSseq.similarity(later, start)) >= len(own)
