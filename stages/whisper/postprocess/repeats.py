"""Tells words that the speaker repeated from a repetition loop of the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapemill.model.loudness import Levels
from tapemill.model.whisper.repetition import find_repeats
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord, mean_focus, usual_focus
from tapemill.text.words import term
from tapemill.types import HOP, SAMPLE_RATE

_LONGEST_CYCLE = 40  # words
_QUICKEST_LETTER = SAMPLE_RATE // 45
_SEARCH = 30  # hops on each side of a repeat, where the same sound is looked for
_ALIKE = 0.9  # a correlation of loudness


def without_loops(words: Sequence[AlignedWord], levels: Levels) -> Iterator[AlignedWord]:
    """Yields the words, without the repeats that have no sound of their own."""
    words = _without_surplus(words)
    terms, usual, index = [term(word.text) for word in words], usual_focus(words), 0
    original: Sequence[AlignedWord] = ()
    while index < len(words):
        size = _cycle(terms, index)
        copy = words[index : index + max(size, 1)]
        # Once is a stammer, or "that that". Only the model says a word thrice in no time.
        suspect = size > 2 or (size and _is_third(terms, index, size))
        original = (original or words[index - size : index]) if size else ()
        index += len(copy)
        if not suspect or copy[0].focus is None:
            yield from copy
        elif _is_squeezed(copy):
            continue
        elif mean_focus(copy) >= usual / 2:
            yield from copy
        elif _sounds_alike(original, copy, levels):  # the attention is shared among the copies
            yield from (replace(word, focus=usual) for word in copy)


def _without_surplus(words: Sequence[AlignedWord]) -> list[AlignedWord]:
    """Takes out the copies of a phrase that the model wrote beyond those that were said.

    The alignment squeezes surplus words into no time, and not always a whole copy in one place. So
    the words that have time keep it, and take the phrase's text in turn.
    """
    result = list(words)
    repeats = find_repeats([term(word.text) for word in words], copies=3)
    for repeat in sorted(repeats, key=lambda each: -each.start):
        own = words[repeat.start : repeat.end]
        if not round(_count_squeezed(own) / repeat.period):
            continue
        # A part of a copy at the very end is where a loop stopped. Elsewhere it was said.
        part = len(own) % repeat.period if repeat.end < len(words) else 0
        rest = _without_squeezed_copies(own, repeat.period)
        copies = round((len(rest) - part - _count_squeezed(rest)) / repeat.period)
        longest = sorted(range(len(rest)), key=lambda n: rest[n].start - rest[n].end)
        timed = [
            rest[number] for number in sorted(longest[: max(copies, 1) * repeat.period + part])
        ]
        last = own[repeat.copies * repeat.period + part - 1]  # it has the sentence's punctuation
        texts = [*own[: len(timed) - 1], last]
        result[repeat.start : repeat.end] = (
            replace(text, start=time.start, end=time.end, reach=time.reach, focus=time.focus)
            for text, time in zip(texts, timed, strict=True)
        )
    return result


def _without_squeezed_copies(words: Sequence[AlignedWord], period: int) -> list[AlignedWord]:
    """Takes out each run of `period` words that are mostly squeezed, so the rest stay in step."""
    rest = list(words)
    while len(rest) >= 2 * period:
        lengths = sliding_window_view([word.end - word.start for word in rest], period).sum(axis=1)
        shortest = slice(first := int(lengths.argmin()), first + period)
        if 2 * _count_squeezed(rest[shortest]) <= period:
            break
        del rest[shortest]
    return rest


def _count_squeezed(words: Sequence[AlignedWord]) -> int:
    return sum(word.focus is not None and _is_squeezed([word]) for word in words)


def _is_squeezed(words: Sequence[AlignedWord]) -> bool:
    return words[-1].end - words[0].start < _QUICKEST_LETTER * sum(word.letters for word in words)


def _cycle(terms: Sequence[str], index: int) -> int:
    """Returns the length of the shortest phrase that is repeated from `index` on, or 0."""
    for size in range(1, min(index, _LONGEST_CYCLE) + 1):
        if terms[index - size] == terms[index]:
            copy = terms[index : index + size]
            whole = len(copy) == size or _is_third(terms, index, size)  # a loop may end midway
            if whole and copy == terms[index - size : index - size + len(copy)]:
                return size
    return 0


def _is_third(terms: Sequence[str], index: int, size: int) -> bool:
    return (
        index >= 2 * size and terms[index - 2 * size : index - size] == terms[index - size : index]
    )


def _sounds_alike(
    original: Sequence[AlignedWord], copy: Sequence[AlignedWord], levels: Levels
) -> bool:
    """Says whether the loudness of both follows one curve, as with a recorded announcement."""
    first = levels[original[0].start // HOP : original[-1].end // HOP]
    start = max(copy[0].start // HOP - _SEARCH, original[-1].end // HOP)
    later = levels[start : copy[0].start // HOP + _SEARCH + len(first)]
    if not _SEARCH <= len(first) <= len(later):
        return False
    shifted = sliding_window_view(later, len(first))
    a, b = first - first.mean(), shifted - shifted.mean(axis=1, keepdims=True)
    scale = np.sqrt((a * a).sum() * (b * b).sum(axis=1)) + 1e-6
    return bool(((a * b).sum(axis=1) / scale).max() > _ALIKE)
