"""A window's first pass, and the second one over what that left without words."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tapemill.model.decoding.fallback import Decoded
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import term
from tapemill.runtime.context import Job
from tapemill.stages import align, decode, language, levels, windows
from tapemill.stages.postprocess.gaps import find_gaps, halves
from tapemill.stages.postprocess.hallucinations import judge
from tapemill.stages.postprocess.words import Said, time_words
from tapemill.types import Span, Window

_SHORTEST_WINDOW = SAMPLE_RATE // 10  # no word fits in less
_SHORTEST_HALVED = 6 * SAMPLE_RATE
_SHORTEST_MISS = 3 * SAMPLE_RATE // 2
_SHORTEST_IN_TRANSLATION = 6 * SAMPLE_RATE  # whose words do not come in the order of the sound
_ECHO = SAMPLE_RATE // 2  # the same word twice within this, across two passes, was said once


@dataclass(frozen=True)
class Heard:
    """Times are the window's."""

    words: Sequence[Said]
    missed: Sequence[Span]  # speech that neither pass found words for


@dataclass(frozen=True)
class _Pass:
    decoded: Decoded
    words: Sequence[Said]
    gaps: Sequence[Span]


def second_windows(job: Job, shard: Sequence[Window]) -> list[Window]:
    """Each stretch that may hold speech and got no words, as a window of its own."""

    def parts(window: Window) -> list[Window]:
        first = _listen(job, window)
        if len(job.first_passes) >= 2 * job.shard_size:  # a very long recording's are made again
            job.first_passes.clear()
        job.first_passes[_name(window)] = first
        return [_part(job, window, gap) for gap in first.gaps]

    return [part for window in shard for part in parts(window)] if _twice(job) else []


def hear(job: Job, window: Window) -> Heard:
    first = job.first_passes.pop(_name(window), None) or _listen(job, window)
    if not first.gaps or not _twice(job):
        return Heard(first.words, _missed(first, window.samples))
    found, missed = list[Said](), list[Span]()
    for start, end in first.gaps:
        second = _listen(job, _part(job, window, (start, end)))
        found += _without_echoes([_moved(word, start) for word in second.words], first.words)
        missed += [(start + opens, start + shuts) for opens, shuts in _missed(second, end - start)]
    return Heard(_merged(first.words, found), missed)


def _name(window: Window) -> tuple[object, ...]:
    return window.path, window.recording.channel, window.spans


def _part(job: Job, window: Window, gap: Span) -> Window:
    """Where the language may switch, a part that is unsure of its own takes its window's."""
    part = windows.part(window, gap)
    switching = job.settings_of(window.recording).decode.may_switch_language
    return replace(part, voters=(window,)) if switching else part


def _twice(job: Job) -> bool:
    return job.settings.decode.second_pass and job.settings.vad.method != "none"


def _listen(job: Job, window: Window) -> _Pass:
    settings, checkpoint = job.settings, job.engine.checkpoint
    decoded = decode.load(job, window)
    if window.samples < _SHORTEST_WINDOW:
        return _Pass(decoded, [], [])
    loudness = levels.load(job, window)
    words = time_words(
        checkpoint.tokenizer,
        checkpoint.shapes,
        decoded,
        language.load(job, window).code,
        align.load(job, window) if settings.align.enabled else None,
        loudness if settings.align.method == "refined" else None,
        window.samples,
    )
    verdict = judge(words, decoded, loudness, settings.decode)
    if words and not settings.align.enabled and not settings.decode.timestamps:
        gaps = []  # the words' times are only a guess
    elif verdict.kept or not decoded.impression.holds_speech:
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
    return [(0, length)] if last.decoded.impression.holds_speech else []


def _moved(word: Said, by: int) -> Said:
    reach = word.reach[0] + by, word.reach[1] + by
    return replace(word, start=word.start + by, end=word.end + by, reach=reach)


def _without_echoes(found: list[Said], known: Sequence[Said]) -> list[Said]:
    """A gap may begin or end inside a word that the first pass has."""

    def echoes(word: Said) -> bool:
        return any(
            max(word.start, other.start) - min(word.end, other.end) < _ECHO
            and term(other.text) == term(word.text)
            for other in known
        )

    edges = {0, len(found) - 1}
    return [word for index, word in enumerate(found) if not (index in edges and echoes(word))]


def _merged(first: Sequence[Said], second: Sequence[Said]) -> list[Said]:
    """Each keeps its own order. A word of the first pass ends where one of the second begins."""
    merged, waiting = list[Said](), list(reversed(second))
    for word in first:
        while waiting and waiting[-1].start < word.reach[0]:
            merged.append(waiting.pop())
        merged.append(word)
    merged += reversed(waiting)
    for index, (word, after) in enumerate(itertools.pairwise(merged)):
        if word.decoded is not after.decoded and word.end > after.start > word.start:
            merged[index] = replace(word, end=after.start)
    return merged
