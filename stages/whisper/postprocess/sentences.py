"""Groups a window's words into sentences, and keeps a sentence's first words with the rest."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from tapemill.stages.splices import Splices
from tapemill.stages.whisper.postprocess.aligned_words import (
    LETTER_SAMPLES,
    AlignedWord,
    mean_focus,
    pause_between,
    usual_focus,
)
from tapemill.text.words import ends_sentence
from tapemill.types import SAMPLE_RATE, Span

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
        if pause_between(word, after) > longest_pause or ends_sentence(word.text, after.text)
    ]
    edges = [0, *breaks, len(words)] if words else []
    return [words[first:last] for first, last in itertools.pairwise(edges)]


def attach_first_words(
    words: Sequence[AlignedWord], splices: Splices, gaps: Sequence[Span] = ()
) -> list[AlignedWord]:
    """Moves a word or two up to the rest of their sentence, if they were aligned to earlier sound.

    Over noise they have little focus, and would be dropped as a hallucination: the "Thank" of
    "Thank you for calling". A word that was really said before a pause has focus, and stays. But
    before one of the `gaps`, focus proves nothing, as it rests on the start of the skipped speech.
    """
    usual, result = usual_focus(words), list[AlignedWord]()
    pieces = split_sentences(words, _STRAY_PAUSE)
    for piece, after in itertools.zip_longest(pieces, pieces[1:]):
        if (
            after
            and len(piece) <= _MOST_STRAYS
            and not ends_sentence(piece[-1].text, after[0].text)
        ):
            skips = any(piece[-1].start < start < after[0].start for start, _ in gaps)
            if skips or mean_focus(piece) < _STRAY_FOCUS * usual:
                earliest = splices.start_of_span((after[0].start, after[0].end))
                piece = [replace(w, focus=usual) for w in _moved_up(piece, after[0], earliest)]
        result += piece
    return result


def _moved_up(words: Sentence, rest: AlignedWord, earliest: int) -> list[AlignedWord]:
    """Returns the words timed by their letters, so that they end where the `rest` starts."""
    moved, end = list[AlignedWord](), max(rest.start, earliest)
    for word in reversed(words):
        start = max(end - (1 + word.letters) * LETTER_SAMPLES, word.start, earliest)
        moved.insert(
            0, replace(word, start=start, end=end, reach=(start, end), spliced_out=rest.spliced_out)
        )
        end = start
    return moved
