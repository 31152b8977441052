"""Tells a title block above a transcript, such as its name, date and participants, from speech."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rapidfuzz.distance import LCSseq

from tapemill.correction.labels import label_of
from tapemill.formatting import pluralise
from tapemill.text.readers.transcripts import TextLine
from tapemill.text.readers.transcripts.lines import is_name
from tapemill.text.words import ends_sentence, split_text, term

log = logging.getLogger(__name__)

_MOST_LINES = 30
_COMPARED = 300  # words, from the start of the text


def without_title(file: Path, lines: Sequence[TextLine], heard: Sequence[str]) -> list[TextLine]:
    """Drops the first lines if they are set off, look like a title and were not heard.

    `heard` are the terms of the recording's stored words.
    """
    labels = [label_of(line) for line in lines]
    uses = Counter(each[0] for each in labels if each)
    is_turn = [
        line.is_timed or bool(line.speaker or (own and uses[own[0]] > 1 and not is_name(own[1])))
        for line, own in zip(lines, labels, strict=True)
    ]
    ends = [ends_sentence(line.text, "") for line in lines]
    has_turns, paragraphs = any(is_turn[:_MOST_LINES]), [line.paragraph or 0 for line in lines]
    is_punctuated = any(re.search(r"[.?!。]", line.text) for line in lines[len(lines) // 2 :])
    spoken = [own[1] if own else line.text for line, own in zip(lines, labels, strict=True)]
    count = 0
    for number in range(min(len(lines) - 1, _MOST_LINES) if has_turns or is_punctuated else 0):
        is_sentence = ends[number] and not (has_turns and heard and not labels[number])
        if is_turn[number] or is_sentence or _was_heard(spoken, number, heard):
            break
        is_apart = paragraphs[number + 1] > paragraphs[number] + 1  # by a blank line
        count = number + 1 if is_turn[number + 1] or is_apart else count
    if count == 1 and labels[0] and len(spoken[0].split()) < 2:  # as in "Ann: Okay"
        count = 0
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
    own = list(map(term, split_text(texts[number])))
    words = (term(word) for text in texts[number + 1 :] for word in split_text(text))
    later = list(itertools.islice(words, _COMPARED))
    start = list(heard[: 2 * _COMPARED])
    return 2 * (LCSseq.similarity(own + later, start) - LCSseq.similarity(later, start)) >= len(own)
