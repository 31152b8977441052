"""A window's first pass, and the second one over what that left without words."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tapemill.model.decoding.fallback import DecodingResult
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import term
from tapemill.runtime.context import RunContext
from tapemill.stages import align, decode, language, levels, windows
from tapemill.stages.postprocess.gaps import find_gaps, halves
from tapemill.stages.postprocess.hallucinations import filter_hallucinations
from tapemill.stages.postprocess.words import AlignedWord, time_words
from tapemill.types import Span, Window

_SHORTEST_WINDOW = SAMPLE_RATE // 10  # no word fits in less
_SHORTEST_HALVED = 6 * SAMPLE_RATE
_SHORTEST_MISS = 3 * SAMPLE_RATE // 2
_SHORTEST_IN_TRANSLATION = 6 * SAMPLE_RATE  # whose words do not come in the order of the sound
_ECHO = SAMPLE_RATE // 2  # the same word twice within this, across two passes, was said once


@dataclass(frozen=True)
class Heard:
    """Times are the window's."""

    words: Sequence[AlignedWord]
    missed: Sequence[Span]  # speech that neither pass found words for


@dataclass(frozen=True)
class _Pass:
    decoded: DecodingResult
    words: Sequence[AlignedWord]
    gaps: Sequence[Span]


def second_windows(context: RunContext, shard: Sequence[Window]) -> list[Window]:
    """Each stretch that may hold speech and got no words, as a window of its own."""

    def parts(window: Window) -> list[Window]:
        first = _listen(context, window)
        if (
            len(context.first_passes) >= 2 * context.shard_size
        ):  # a very long recording's are made again
            context.first_passes.clear()
        context.first_passes[_name(window)] = first
        return [_part(context, window, gap) for gap in first.gaps]

    return [part for window in shard for part in parts(window)] if _twice(context) else []


def hear(context: RunContext, window: Window) -> Heard:
    first = context.first_passes.pop(_name(window), None) or _listen(context, window)
    if not first.gaps or not _twice(context):
        return Heard(first.words, _missed(first, window.samples))
    found, missed = list[AlignedWord](), list[Span]()
    for start, end in first.gaps:
        second = _listen(context, _part(context, window, (start, end)))
        found += _without_echoes([_moved(word, start) for word in second.words], first.words)
        missed += [(start + opens, start + shuts) for opens, shuts in _missed(second, end - start)]
    return Heard(_merged(first.words, found), missed)


def _name(window: Window) -> tuple[object, ...]:
    return window.path, window.recording.channel, window.spans


def _part(context: RunContext, window: Window, gap: Span) -> Window:
    """Where the language may switch, a part that is unsure of its own takes its window's."""
    part = windows.part(window, gap)
    switching = context.settings_of(window.recording).decode.may_switch_language
    return replace(part, voters=(window,)) if switching else part


def _twice(context: RunContext) -> bool:
    return context.settings.decode.second_pass and context.settings.vad.method != "none"


def _listen(context: RunContext, window: Window) -> _Pass:
    settings, checkpoint = context.settings, context.engine.checkpoint
    decoded = decode.load(context, window)
    if window.samples < _SHORTEST_WINDOW:
        return _Pass(decoded, [], [])
    loudness = levels.load(context, window)
    words = time_words(
        checkpoint.tokenizer,
        checkpoint.shapes,
        decoded,
        language.load(context, window).code,
        align.load(context, window) if settings.align.enabled else None,
        loudness if settings.align.method == "refined" else None,
        window.samples,
    )
    verdict = filter_hallucinations(words, decoded, loudness, settings.decode)
    if words and not settings.align.enabled and not settings.decode.timestamps:
        gaps = []  # the words' times are only a guess
    elif verdict.kept or not decoded.speech_scores.holds_speech:
        gaps = find_gaps(verdict, loudness)
    else:
        gaps = halves(loudness) if window.samples >= _SHORTEST_HALVED else []
    least = _SHORTEST_IN_TRANSLATION if settings.decode.task == "translate" and verdict.kept else 0
    within = [(start, min(end, window.samples)) for start, end in gaps]
    # Nearly the same sound again would only give an invention a second chance.
    most = window.samples if verdict.kept else 0.75 * window.samples
    return _Pass(decoded, verdict.kept, [gap for gap in within if least < gap[1] - gap[0] < most])


def _missed(last: _Pass, length: int) -> list[Span]:
    """What is left for good after this pass."""
    if last.words:
        return [(start, end) for start, end in last.gaps if end - start >= _SHORTEST_MISS]
    return [(0, length)] if last.decoded.speech_scores.holds_speech else []


def _moved(word: AlignedWord, by: int) -> AlignedWord:
    reach = word.reach[0] + by, word.reach[1] + by
    return replace(word, start=word.start + by, end=word.end + by, reach=reach)


def _without_echoes(found: list[AlignedWord], known: Sequence[AlignedWord]) -> list[AlignedWord]:
    """A gap may begin or end inside a word that the first pass has."""

    def echoes(word: AlignedWord) -> bool:
        return any(
            max(word.start, other.start) - min(word.end, other.end) < _ECHO
            and term(other.text) == term(word.text)
            for other in known
        )

    edges = {0, len(found) - 1}
    return [word for index, word in enumerate(found) if not (index in edges and echoes(word))]


def _merged(first: Sequence[AlignedWord], second: Sequence[AlignedWord]) -> list[AlignedWord]:
    """Each keeps its own order. A word of the first pass ends where one of the second begins."""
    merged, waiting = list[AlignedWord](), list(reversed(second))
    for word in first:
        while waiting and waiting[-1].start < word.reach[0]:
            merged.append(waiting.pop())
        merged.append(word)
    merged += reversed(waiting)
    for index, (word, after) in enumerate(itertools.pairwise(merged)):
        if word.decoded is not after.decoded and word.end > after.start > word.start:
            merged[index] = replace(word, end=after.start)
    return merged
