"""Finds digits and single words that are repeated too often for the model to count them.

Whisper counts about five copies reliably, and beyond that it guesses. If the text disagrees with
the number of syllables, the stretch is cut into pieces of a few copies, each transcribed alone.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tapemill.model.whisper.repetition import find_repeats
from tapemill.stages.syllables import Syllables
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord, extent
from tapemill.stages.whisper.postprocess.retries import Retry
from tapemill.text.words import term
from tapemill.types import Span, Window

_FEWEST_COPIES, _UNRELIABLE_COPIES = 3, 6
_SYLLABLES_IN_A_PIECE = 4
_ROUND_NUMBER = re.compile(r"\d[,.]000")  # its zeros are not said one by one


def find_recounts(
    words: Sequence[AlignedWord], syllables: Syllables, gaps: Sequence[Span], window: Window
) -> Iterator[Retry]:
    """Yields a retry for each long repeat whose count the syllables do not bear out.

    A repeat takes in a gap beside it, where the model has probably skipped further copies.
    In a retry, the model has already stumbled once, so fewer copies are doubted.
    """
    length = window.samples
    units = [(unit, number) for number, word in enumerate(words) for unit in _units(word)]
    for repeat in find_repeats([unit for unit, _ in units], _FEWEST_COPIES):
        first, last = units[repeat.start][1], units[repeat.end - 1][1]
        own, span = words[first : last + 1], extent(words[first : last + 1], words, length)
        before = words[first - 1].end if first else 0
        after = words[last + 1].start if last + 1 < len(words) else length
        beside = [gap for gap in gaps if before < (gap[0] + gap[1]) / 2 < after]
        span = min(edges := [*span, *itertools.chain(*beside)]), max(edges)
        digits = all(unit.isdigit() for unit, _ in units[repeat.start : repeat.end])
        is_suspect = (beside or window.whole) and len(own) >= _FEWEST_COPIES
        many = repeat.copies >= _UNRELIABLE_COPIES or is_suspect
        heard = len(syllables.within(span))
        if many and (digits or repeat.period == 1) and _miscount(own, heard):
            cuts = syllables.cuts(span, _SYLLABLES_IN_A_PIECE, math.inf)
            if len(cuts) > 2:
                yield Retry("repeat", tuple(cuts), heard)


def is_better_count(new: Sequence[AlignedWord], old: Sequence[AlignedWord], syllables: int) -> bool:
    """Says whether the new words are repeats too, and nearer to the number of syllables."""
    counts = Counter(unit for word in new for unit in _units(word))
    repeats = max(counts.values(), default=0) > _FEWEST_COPIES
    return repeats and _miscount(new, syllables) < _miscount(old, syllables)


def _miscount(words: Sequence[AlignedWord], syllables: int) -> int:
    """Returns how far the text is from so many syllables, at one or two for a digit or a word."""
    count = sum(len(_units(word)) for word in words)
    return min(abs(count - syllables), abs(2 * count - syllables))


def _units(word: AlignedWord) -> list[str]:
    """Splits a word into digits or at hyphens, so that `5, 5, 5` and `555` are both three units."""
    if _ROUND_NUMBER.search(word.text):
        return [term(word.text)]
    parts = filter(None, map(term, word.text.split("-")))
    return [unit for part in parts for unit in (part if part.isdigit() else [part])]
