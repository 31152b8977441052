"""Merges a window's words with those of its retries that earn their place."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tapemill.runtime.context import RunContext
from tapemill.stages.whisper.decode import DecodedWindow
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.postprocess.counting import is_better_count
from tapemill.stages.whisper.postprocess.retries import Retry
from tapemill.stages.whisper.postprocess.stage import (
    POSTPROCESS,
    FilteredWindow,
    retries_of,
    retry_windows,
)
from tapemill.text.words import term
from tapemill.types import SAMPLE_RATE, Span, Window

_LIKELY = 0.5  # the mean probability that a retry's words need
_SHARE_OF_FIRST = 0.6
_ECHO = SAMPLE_RATE // 2  # the same word twice within this, across two passes, was said once


@dataclass
class WindowWords:
    """Times count samples from the window's start."""

    words: list[AlignedWord] = field(default_factory=list)
    passes: list[DecodedWindow] = field(default_factory=list)  # by the words' `pass_index`
    missed: list[Span] = field(default_factory=list)  # speech that no pass found words for

    def after(self, time: int) -> "WindowWords":
        """Returns what lies after a time."""
        words = [
            replace(word, start=max(word.start, time))
            for word in self.words
            if word.start + word.end >= 2 * time
        ]
        missed = [(max(start, time), end) for start, end in self.missed if end > time]
        return WindowWords(words, self.passes, missed)

    def extend(self, other: "WindowWords", offset: int = 0) -> None:
        """Appends the results of a retry that starts `offset` samples into this window."""
        for word in other.words:
            reach = word.reach[0] + offset, word.reach[1] + offset
            start, end, index = word.start + offset, word.end + offset, len(self.passes)
            self.words.append(
                replace(word, start=start, end=end, reach=reach, pass_index=index + word.pass_index)
            )
        self.passes += other.passes
        self.missed += [(start + offset, end + offset) for start, end in other.missed]


def window_words(context: RunContext, window: Window) -> WindowWords:
    first = context.get(POSTPROCESS, window)
    words, unwritten, added = list(first.words), list(first.unwritten), WindowWords()
    added.passes.append(first.decoded)
    for retry in retries_of(context, window):
        found, pieces = WindowWords(), retry_windows(context, window, retry)
        for own, (start, end) in zip(pieces, itertools.pairwise(retry.cuts), strict=True):
            piece = window_words(context, own).after(lead_in := own.samples - (end - start))
            if retry.reason == "repeat" and not piece.words:
                piece.missed = [(lead_in, own.samples)]
            found.extend(piece, start - lead_in)
        old = [word for word in words if _replaces(retry, word)]
        rest = [word for word in words if not _replaces(retry, word)]
        if retry.reason == "gap":
            found.words = _without_echoes(found.words, rest)
        if accepted := _earns_place(retry, found, old, first):
            words = rest
            added.extend(found)
        # A close cut is the better judge of whether there is speech, as with music.
        if accepted or not any(each.result.speech_scores.holds_speech for each in found.passes):
            unwritten = [span for span in unwritten if not retry.overlaps(span)]
    return WindowWords(_merged(words, added.words), added.passes, sorted(unwritten + added.missed))


def _earns_place(
    retry: Retry,
    found: WindowWords,
    old: Sequence[AlignedWord],
    first: FilteredWindow,
) -> bool:
    """Says whether a retry's words should replace the `old` ones in its stretch, if any."""
    if retry.reason == "pieces":
        return True
    if not found.words:
        return False
    likely = _probability(found.words) >= _LIKELY
    if retry.reason == "language":
        return likely and found.passes[0].text.language != first.decoded.text.language
    if retry.reason == "repeat":
        return likely and is_better_count(found.words, old, retry.syllables)
    # Where the first pass was unsure too, the cause is the sound, and less is asked of a retry.
    trusted = likely or _probability(found.words) >= _SHARE_OF_FIRST * _probability(first.words)
    return trusted and len(found.words) > len(old)


def _probability(words: Sequence[AlignedWord]) -> float:
    return statistics.fmean(word.probability for word in words) if words else 0


def _replaces(retry: Retry, word: AlignedWord) -> bool:
    """Plain DTW stretches a word over a gap beside it, so there the word's reach decides."""
    start, end = word.reach if retry.reason == "gap" else (word.start, word.end)
    return retry.span[0] <= (start + end) / 2 <= retry.span[1]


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
        while waiting and waiting[-1].start < max(word.start, word.reach[0]):
            merged.append(waiting.pop())
        merged.append(word)
    merged += reversed(waiting)
    for index, (word, after) in enumerate(itertools.pairwise(merged)):
        if word.pass_index != after.pass_index and word.end > after.start > word.start:
            merged[index] = replace(word, end=after.start)
    return merged
