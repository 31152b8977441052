"""Groups a window's words into sentences, and keeps a sentence's first words with the rest."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from tapemill.stages.whisper.postprocess.aligned_words import (
    LETTER_SAMPLES,
    AlignedWord,
    mean_focus,
    usual_focus,
)
from tapemill.text.words import ends_sentence, term
from tapemill.types import SAMPLE_RATE

Sentence = Sequence[AlignedWord]

_MOST_STRAYS = 2  # words
_STRAY_PAUSE = SAMPLE_RATE
_STRAY_FOCUS = 0.65  # of what is usual in the window


def split_sentences(
    words: Sequence[AlignedWord], longest_pause: float = math.inf
) -> list[Sentence]:
    """Splits at final punctuation, and at any pause of more samples than `longest_pause`."""
    breaks = [
        index
        for index, (word, after) in enumerate(itertools.pairwise(words), 1)
        if after.start - word.end > longest_pause or ends_sentence(word.text, after.text)
    ]
    edges = [0, *breaks, len(words)] if words else []
    return [words[first:last] for first, last in itertools.pairwise(edges)]


def attach_first_words(words: Sequence[AlignedWord]) -> list[AlignedWord]:
    """Moves the first words of a sentence up to the rest, if they were aligned to earlier noise.

    They have little focus there, and would be dropped as a hallucination: the "Thank" of "Thank you
    for calling". A first word that was really said before a pause has focus, and stays.
    """
    usual, result = usual_focus(words), list[AlignedWord]()
    for sentence in map(list, split_sentences(words)):
        for count in range(1, min(_MOST_STRAYS + 1, len(sentence))):
            strays, end = sentence[:count], sentence[count].start
            if end - strays[-1].end > _STRAY_PAUSE and mean_focus(strays) < _STRAY_FOCUS * usual:
                sentence[:count] = (replace(w, focus=usual) for w in _moved_up(strays, end))
        result += sentence
    return result


def displaced_head(
    old: Sentence, new: Sequence[AlignedWord], rest: Sequence[AlignedWord]
) -> list[AlignedWord]:
    """Returns the first words of a sentence that a retry replaced without hearing them.

    They were aligned to the start of the skipped speech, and belong just before the `rest`.
    """
    tail = next((word for word in rest if old and word.start > old[-1].start), None)
    if tail is None or len(old) > _MOST_STRAYS or ends_sentence(old[-1].text, tail.text):
        return []
    heard = {term(word.text) for word in old} & {term(word.text) for word in new}
    moved = _moved_up(old, tail.start)
    return [] if heard or moved[0].start < new[-1].end else moved


def _moved_up(words: Sentence, end: int) -> list[AlignedWord]:
    """Returns the words timed by their letters, so that the last one ends at `end`."""
    moved: list[AlignedWord] = []
    for word in reversed(words):
        start = max(end - (1 + word.letters) * LETTER_SAMPLES, word.start)
        moved.insert(0, replace(word, start=start, end=end, reach=(start, end)))
        end = start
    return moved
