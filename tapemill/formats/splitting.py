"""Splits speech into the cues and lines that are easiest to read.

Every cue that could be made is scored at once. Those arrays are indexed by the cue's number of
words and then by its first word, and hold infinity where there can be no such cue.
"""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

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

_WORDS_AT_ONCE = 500  # so that the arrays stay in the CPU's cache

_Array = NDArray[Any]


class Utterance(NamedTuple):
    """One speaker's words, with no long pause among them."""

    words: Sequence[CueWord]
    indents: tuple[int, int]  # the room for a name in its first cue, and in each later one


def split_utterances(
    utterances: Sequence[Utterance], limits: SubtitleSettings, language: str | None
) -> Iterator[tuple[Line, ...]]:
    """Yields the cues with the lowest total cost, each as its lines, in the utterances' order."""
    onsets = np.array([*sorted(each.words[0].start for each in utterances), np.inf])
    passed = itertools.accumulate((len(each.words) for each in utterances), initial=0)
    batches = itertools.groupby(utterances, lambda _: next(passed) // _WORDS_AT_ONCE)
    for _, batch in batches:
        yield from _Splitter(list(batch), limits, language, onsets).split()


class _Splitter:
    def __init__(
        self,
        utterances: Sequence[Utterance],
        limits: SubtitleSettings,
        language: str | None,
        onsets: _Array,
    ) -> None:
        self._limits = limits
        self._words = words = [word for each in utterances for word in each.words]
        breaks, indents = [0.0], []  # before each word
        for own, (first, later) in utterances:
            breaks += (
                break_cost(word.text, after.text, (after.start - word.end) / 1000, language)
                for word, after in itertools.pairwise(own)
            )
            breaks.append(0.0)
            indents += [first, *[later] * (len(own) - 1)]
        self._breaks, self._indents = np.array(breaks), np.array(indents)
        texts, starts, ends, _ = zip(*words, strict=True)
        self._starts = np.array(starts, float)
        lengths = [len(each.words) for each in utterances]
        self._left = np.repeat(np.cumsum(lengths), lengths) - np.arange(len(words))
        offsets = np.cumsum([0, *map(width, texts)])
        left_edges = offsets[:-1] + [len(text) - len(text.lstrip()) for text in texts]
        widest = left_edges + limits.lines * (limits.line_length + 1)
        fitting = offsets.searchsorted(widest, "right") - np.arange(1, len(words) + 1)
        self._most = int(np.minimum(fitting, self._left).clip(1).max())
        self._counts = np.arange(self._most + 1)[:, None]
        self._widths = (self._ahead(offsets) - left_edges).astype(float)

        # A cue must end soon after anyone starts to speak, so that their cue does not wait long.
        latest = np.minimum(
            self._starts + 1000 * limits.max_duration,
            onsets[onsets.searchsorted(self._starts, "right")] + MAX_DELAY,
        )
        in_time = (self._ahead(np.array([0, *ends])) <= latest) | (self._counts <= 1)
        self._possible = np.logical_and.accumulate(in_time) & (self._counts <= self._left)

    def split(self) -> Iterator[tuple[Line, ...]]:
        layouts, tops = self._layouts()
        costs = np.where(self._possible, layouts + self._cue_costs(), np.inf)
        for first, last in _cheapest_cover(costs):
            edges = [first]
            for top in reversed(tops):
                if edges[-1] < last:
                    edges.append(edges[-1] + top.item(last - edges[-1], edges[-1]))
            yield tuple(self._words[start:end] for start, end in itertools.pairwise(edges))

    def _cue_costs(self) -> _Array:
        """Returns each cue's cost, apart from its line breaks.

        A cheap cue ends at a good break, has no sentence end inside, and leaves time to be read
        before the next.
        """
        limits, after = self._limits, self._ahead(self._breaks)
        spare = self._ahead(self._starts) - self._starts
        too_brief = (1 - spare / (1000 * limits.min_duration + 1)).clip(0)
        whole_sentences = (after == 0) & (after[0] == 0)
        ends_before = self._ahead(np.cumsum([0, *(self._breaks == 0).tolist()]))
        inner_ends = (ends_before - ends_before[1]) / (1 + whole_sentences)
        is_fragment = ~whole_sentences & (self._widths < limits.line_length / 4)
        costs: _Array = (
            _CUE_COST
            + _END_WEIGHT * after
            + _TOO_BRIEF_COST * too_brief * (self._counts < self._left)
            + _INNER_SENTENCE_END_COST * inner_ends
            + _FRAGMENT_COST * is_fragment
        )
        return costs

    def _layouts(self) -> tuple[_Array, list[_Array]]:
        """Returns the cost of each cue's best line breaks, and where those are.

        The list gives the number of words on the top line when there is one line to fill, then
        two, and so on. A word that is too long for a line gets a line to itself.
        """
        room, allowed, counts = self._limits.line_length, self._limits.lines, self._counts
        costs, tops = np.empty(0), []
        for lines in range(1, allowed + 1):
            widths = self._widths + self._indents * (lines == allowed)
            few = counts <= (self._limits.line_words or self._most)
            fits = ((widths <= room) & few) | (counts == 1)
            below, costs = costs, np.where(fits, 0, np.inf)
            tops.append(np.repeat(counts, len(self._words), axis=1))
            if lines > 1:
                self._break_top_lines(widths, fits, below, costs, tops[-1])
                costs[~fits & (widths > lines * (room + 1))] = np.inf
        return costs, tops

    def _break_top_lines(
        self, widths: _Array, fits: _Array, below: _Array, costs: _Array, tops: _Array
    ) -> None:
        """Lowers `costs` by trying each top line over the best layout of the rest, in `below`."""
        room = self._limits.line_length
        even = widths / np.ceil(widths / room).clip(2)
        shortest = int((self._possible & ~fits).any(axis=1).argmax())  # that needs a break
        for top in range(1, self._most if shortest else 0):
            if not fits[top].any():
                break
            least = max(shortest, top + 1)
            cues = np.s_[least:, :-top]
            tried = _UNEVEN_COST * ((widths[top, :-top] - even[cues]) / room) ** 2
            tried += np.where(fits[top, :-top], self._breaks[top:-1], np.inf)
            tried += below[least - top : -top, top:]
            np.copyto(tops[cues], top, where=tried < costs[cues])
            np.minimum(costs[cues], tried, out=costs[cues])

    def _ahead(self, values: _Array) -> _Array:
        """Takes a value for the place before each word, and gives that at the end of each cue."""
        padded = np.concatenate([values, np.repeat(values[-1], self._most)])
        return sliding_window_view(padded, len(self._words))[: self._most + 1]


def _cheapest_cover(costs: _Array) -> list[tuple[int, int]]:
    """Returns the slices of the consecutive cues that hold all words at the lowest total cost."""
    most, words = costs.shape[0] - 1, costs.shape[1]
    ending = np.full((words + 1, most), np.inf)  # by the cue's end, with the longest cue first
    for count in range(1, most + 1):
        ending[count:, -count] = costs[count, : words + 1 - count]
    options, best = ending.tolist(), [0.0] * most  # with a start for cues that cannot be
    for own in options[1:]:
        best.append(min(map(operator.add, best[-most:], own)))
    cues, last = [], words
    while last:
        totals = list(map(operator.add, best[last - 1 : last - 1 + most], options[last]))
        cues.append((last - most + totals.index(min(totals)), last))
        last = cues[-1][0]
    return cues[::-1]
