"""Finds the stretches of a window that hold speech and got no words.

Loudness alone would take every breath and filler for speech, so the evidence is syllables.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tapemill.model.loudness import runs
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.postprocess.hallucinations import FilterResult
from tapemill.stages.whisper.postprocess.sentences import split_sentences
from tapemill.stages.whisper.postprocess.syllables import Syllables
from tapemill.types import HOP, SAMPLE_RATE, Span

RETRY_SYLLABLES = 3  # in a quick run; two may be a filler and its tail
MISSED_SYLLABLES = 4  # in a quick run; a stretch that has them and no words is reported
_SLOW_SYLLABLES = 5  # loud ones are speech at any pace, as when digits are read out

_CLEARANCE = 8 * HOP  # from a word, whose first or last sound would otherwise be heard again
_PADDING = 6 * SAMPLE_RATE // 10  # around the outer nuclei of a gap
_AROUND_DOUBT = SAMPLE_RATE
_SHORTEST = 4 * SAMPLE_RATE // 10


def speech_without_words(
    words: Sequence[AlignedWord], syllables: Syllables, length: int, least: int
) -> Iterator[Span]:
    """Yields the wordless stretches with a run of `least` syllables, or with many slow ones."""
    for free in _free_stretches(words, length):
        loud = syllables.within(free, loud=True)
        if nuclei := syllables.in_phrases(free, least) + loud * (len(loud) >= _SLOW_SYLLABLES):
            yield _around([*nuclei, *loud], free)


def find_gaps(
    filtered: FilterResult, syllables: Syllables, spans: Sequence[Span], decoded: DecodingResult
) -> list[Span]:
    """Returns the stretches that are worth a retry, in order. `spans` are the window's own."""
    edges = [0, *itertools.accumulate(end - start for start, end in spans)]
    gaps: list[Span] = []
    if filtered.kept or decoded.speech_scores.holds_speech:
        gaps += speech_without_words(filtered.kept, syllables, edges[-1], RETRY_SYLLABLES)
    for free in _free_stretches(filtered.kept, edges[-1]):
        # One syllable is enough for an utterance between long silences, such as "Yes."
        for utterance in itertools.pairwise(edges) if filtered.kept else ():
            start, end = max(utterance[0], free[0]), min(utterance[1], free[1])
            wordless = (end - start) > 0.8 * (utterance[1] - utterance[0])
            if wordless and (loud := syllables.within((start, end), loud=True)):
                gaps.append(_around(loud, (start, end)))
        # It is enough after a cut too, as the loop's first word may have been said.
        cut_off = decoded.cut_at_loop and free[1] > edges[-1] - HOP
        if cut_off and (loud := syllables.within(free, loud=True)):
            gaps.append(_around(loud, free))
        # A doubted lone word is cut out closely, as the model mishears it in half a minute.
        for sentence in () if filtered.kept else filtered.doubted:
            start = max(sentence[0].reach[0] - _AROUND_DOUBT, free[0])
            end = min(sentence[-1].reach[1] + _AROUND_DOUBT, free[1])
            if start < end and syllables.within((start, end), loud=True):
                gaps.append((start, end))
    return [(start, end) for start, end in joined(gaps) if end - start >= _SHORTEST]


def widen_to_sentence(gap: Span, words: Sequence[AlignedWord], length: int) -> Span:
    """Extends a gap that lies inside a sentence over the shorter side of that sentence.

    The retry then replaces those words, so its own never land in the middle of a sentence. It also
    mends a first word that was aligned to the start of skipped speech.
    """
    for sentence in split_sentences(words):
        head = list(itertools.takewhile(lambda word: word.reach[0] < gap[0], sentence))
        if head and (tail := sentence[len(head) :]):
            if len(head) <= len(tail):
                start, end = extent(head, words, length)[0], tail[0].reach[0] - _CLEARANCE
            else:
                start, end = head[-1].reach[1] + _CLEARANCE, extent(tail, words, length)[1]
            return min(start, gap[0]), min(max(end, gap[1]), length)
    return gap


def extent(own: Sequence[AlignedWord], words: Sequence[AlignedWord], length: int) -> Span:
    """Returns the span of some neighbouring words, with a part of the pause on each side."""
    start, end = own[0].start, own[-1].end
    before = max((word.end for word in words if word.start < start), default=-start)
    after = min((word.start for word in words if word.end > end), default=2 * length - end)
    first = max((min(before, start) + start) // 2, start - _PADDING, 0)
    return first, min((max(after, end) + end) // 2, end + _PADDING, length)


def _free_stretches(words: Sequence[AlignedWord], length: int) -> list[Span]:
    free = np.ones(length // HOP, bool)
    for start, end in (word.reach for word in words):
        free[max(start - _CLEARANCE, 0) // HOP : (end + _CLEARANCE) // HOP] = False
    return [(first * HOP, last * HOP) for first, last in runs(free)]


def _around(nuclei: Sequence[int], limits: Span) -> Span:
    return max(min(nuclei) - _PADDING, limits[0]), min(max(nuclei) + _PADDING, limits[1])


def joined(spans: Iterable[Span]) -> list[Span]:
    """Returns the spans in order, with those that overlap as one."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start < apart[-1][1]:
            start, end = apart[-1][0], max(apart.pop()[1], end)
        apart.append((start, end))
    return apart
