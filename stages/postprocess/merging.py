"""Merges the words of a window's first pass with those that the second found in its gaps."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import term
from tapemill.runtime.context import RunContext
from tapemill.stages.decode import DecodedWindow
from tapemill.stages.postprocess.stage import POSTPROCESS, FilteredWindow
from tapemill.stages.postprocess.words import AlignedWord
from tapemill.types import Span, Window

_SHORTEST_MISS = 3 * SAMPLE_RATE // 2
_ECHO = SAMPLE_RATE // 2  # the same word twice within this, across two passes, was said once


@dataclass(frozen=True)
class WindowWords:
    """Times count samples from the window's start."""

    words: Sequence[AlignedWord]
    passes: Sequence[DecodedWindow]  # by the words' `pass_index`
    missed: Sequence[Span]  # speech that neither pass found words for


def window_words(context: RunContext, window: Window) -> WindowWords:
    first = context.get(POSTPROCESS, window)
    if not (parts := POSTPROCESS.windows(context, window)):
        return WindowWords(first.words, [first.decoded], _missed(first, window.samples))
    found, passes, missed = list[AlignedWord](), [first.decoded], list[Span]()
    for part, (offset, _) in zip(parts, first.gaps, strict=True):
        second = context.get(POSTPROCESS, part)
        moved = [_moved(word, offset, len(passes)) for word in second.words]
        found += _without_echoes(moved, first.words)
        passes.append(second.decoded)
        missed += [(offset + start, offset + end) for start, end in _missed(second, part.samples)]
    return WindowWords(_merged(first.words, found), passes, missed)


def _missed(last: FilteredWindow, length: int) -> list[Span]:
    """Returns the speech that the last pass over a stretch left without words."""
    if last.words:
        return [(start, end) for start, end in last.gaps if end - start >= _SHORTEST_MISS]
    return [(0, length)] if last.decoded.result.speech_scores.holds_speech else []


def _moved(word: AlignedWord, by: int, pass_index: int) -> AlignedWord:
    reach = word.reach[0] + by, word.reach[1] + by
    return replace(
        word, start=word.start + by, end=word.end + by, reach=reach, pass_index=pass_index
    )


def _without_echoes(found: list[AlignedWord], known: Sequence[AlignedWord]) -> list[AlignedWord]:
    """Drops a first or last word that the first pass has too, as a gap may cut through a word."""

    def echoes(word: AlignedWord) -> bool:
        return any(
            max(word.start, other.start) - min(word.end, other.end) < _ECHO
            and term(other.text) == term(word.text)
            for other in known
        )

    edges = {0, len(found) - 1}
    return [word for index, word in enumerate(found) if not (index in edges and echoes(word))]


def _merged(first: Sequence[AlignedWord], second: Sequence[AlignedWord]) -> list[AlignedWord]:
    """Interleaves the passes by time. A word ends where the next one of another pass begins."""
    merged, waiting = list[AlignedWord](), list(reversed(second))
    for word in first:
        while waiting and waiting[-1].start < word.reach[0]:
            merged.append(waiting.pop())
        merged.append(word)
    merged += reversed(waiting)
    for index, (word, after) in enumerate(itertools.pairwise(merged)):
        if word.pass_index != after.pass_index and word.end > after.start > word.start:
            merged[index] = replace(word, end=after.start)
    return merged
