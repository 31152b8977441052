"""Splits one speaker's words into the cues and lines that are easiest to read."""

import bisect
import itertools
import math
from collections.abc import Sequence

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.breaks import break_cost, width
from tapemill.formats.types import MAX_DELAY, CueWord, Line

# Costs, on the scale of `break_cost`.
_CUE_COST = 2.5  # for every cue
_END_WEIGHT = 1.5  # multiplies the cost of the break at which a cue ends
_TOO_BRIEF_COST = 15  # a cue with no time to be read
_INNER_SENTENCE_END_COST = 3  # a sentence's end inside a cue
_FRAGMENT_COST = 3  # a cue with a few letters of a sentence
_UNEVEN_COST = 24  # multiplies ((line's width - even width) / line_length) ** 2


class CueSplitter:
    """Splits words that have no long pause among them. `first` and `last` slice the words.

    `indents` is the room for a name in the first cue, and in each later one.
    """

    def __init__(
        self,
        words: Sequence[CueWord],
        limits: SubtitleSettings,
        language: str | None,
        indents: tuple[int, int],
    ) -> None:
        self._words, self._limits, self._indents = words, limits, indents
        self._offsets = [0, *itertools.accumulate(width(word.text) for word in words)]
        self._spaces = [len(word.text) - len(word.text.lstrip()) for word in words]
        between = (
            break_cost(word.text, after.text, (after.start - word.end) / 1000, language)
            for word, after in itertools.pairwise(words)
        )
        self._breaks = [0.0, *between, 0.0]  # before each word

    def split(self, onsets: Sequence[int]) -> list[tuple[Line, ...]]:
        """Returns the cues, each as its lines, with the lowest total cost.

        `onsets` are the sorted times at which any speaker starts. A cue must end within MAX_DELAY
        of the next onset, so that the next speaker's cue does not wait longer.
        """
        words, longest = self._words, 1000 * self._limits.max_duration
        following = [bisect.bisect_right(onsets, word.start) for word in words]
        latest = [
            min([word.start + longest, *(onset + MAX_DELAY for onset in onsets[at : at + 1])])
            for word, at in zip(words, following, strict=True)
        ]
        best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        for last in range(1, len(words) + 1):
            options = []
            for first in reversed(range(last)):
                layout = self._layout(first, last, self._limits.lines, self._indents[first > 0])
                too_long = first < last - 1 and words[last - 1].end > latest[first]
                if layout is None or too_long:
                    break
                options.append(
                    (best[first][0] + layout[0] + self._cue_cost(first, last), layout[1])
                )
            best.append(min(options))
        cues, last = [], len(words)
        while last:
            edges = best[last][1]
            cues.append(tuple(words[start:end] for start, end in itertools.pairwise(edges)))
            last = edges[0]
        return cues[::-1]

    def _cue_cost(self, first: int, last: int) -> float:
        """Returns a cue's cost, apart from its line breaks.

        A cheap cue ends at a good break, has no sentence end inside, and leaves time to be read
        before the next.
        """
        words, inner = self._words, self._breaks[first + 1 : last]
        spare = words[last].start - words[first].start if last < len(words) else math.inf
        too_brief = max(1 - spare / (1000 * self._limits.min_duration + 1), 0)
        whole_sentences = self._breaks[first] == self._breaks[last] == 0
        inner_ends = inner.count(0) * (
            _INNER_SENTENCE_END_COST / 2 if whole_sentences else _INNER_SENTENCE_END_COST
        )
        is_fragment = (
            not whole_sentences and self._width(first, last) < self._limits.line_length / 4
        )
        return (
            _CUE_COST
            + _END_WEIGHT * self._breaks[last]
            + _TOO_BRIEF_COST * too_brief
            + inner_ends
            + _FRAGMENT_COST * is_fragment
        )

    def _layout(
        self, first: int, last: int, lines: int, indent: int
    ) -> tuple[float, tuple[int, ...]] | None:
        """Returns the cost and word indices of the best line breaks, or None if no layout fits.

        A word that is too long for a line gets a line to itself.
        """
        room, whole = self._limits.line_length, self._width(first, last) + indent
        max_words = self._limits.line_words or last
        if (whole <= room and last - first <= max_words) or last - first == 1:
            return 0.0, (first, last)
        if lines == 1 or whole > lines * (room + 1):
            return None
        options, even = [], whole / max(math.ceil(whole / room), 2)
        for cut in range(first + 1, min(last, first + max_words + 1)):
            if (top := self._width(first, cut) + indent) > room and cut > first + 1:
                break
            # Three lines or more are filled nearly evenly, or the search would take too long.
            full = self._width(first, cut + 1) + indent > room or cut - first == max_words
            worth_trying = lines == 2 or full or abs(top - even) < room / 6
            if worth_trying and (rest := self._layout(cut, last, lines - 1, 0)):
                cost = self._breaks[cut] + _UNEVEN_COST * ((top - even) / room) ** 2 + rest[0]
                options.append((cost, (first, *rest[1])))
        return min(options, default=None)

    def _width(self, first: int, last: int) -> int:
        return self._offsets[last] - self._offsets[first] - self._spaces[first]
