"""Cuts timed words into subtitle cues. Times here count milliseconds."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.overlaps import share_cues
from tapemill.formats.result import Segment, Transcription
from tapemill.formats.splitting import Run
from tapemill.formats.types import LATEST, Cue, Piece, Voice, name_width
from tapemill.model.words import split_text

_LINGER = 1500  # the longest that a cue outlasts its words, for the sake of reading
_FLASH = 100  # the least that a cue gets, when two speakers leave no time for both


def make_cues(
    result: Transcription, seconds: float, limits: SubtitleSettings, named: bool
) -> list[Cue]:
    """In order and never overlapping. If `named`, a first line has room for `Speaker: `."""
    channels: dict[Voice, list[Piece]] = defaultdict(list)
    for segment in result["segments"]:
        voice = Voice(segment.get("channel"), segment.get("speaker"))
        channels[voice] += _pieces(segment, voice)
    pause, language, cues = round(1000 * limits.max_pause), result["language"], list[Cue]()
    runs = [run for words in channels.values() for run in _runs(words, pause)]
    entries = sorted(run[0].start for run in runs)
    for run in runs:
        cut = Run(run, limits, language, name_width(run[0].voice, named)).cut(entries)
        cues += map(Cue.of, cut)
    shared = share_cues(sorted(cues, key=lambda cue: cue.start), limits, language, named)
    return _scheduled(list(shared), int(1000 * seconds), limits)


def _pieces(segment: Segment, voice: Voice) -> list[Piece]:
    """A segment without word times shares its time among its words, by their length."""
    if words := segment.get("words"):
        return [
            Piece(w["word"], round(1000 * w["start"]), round(1000 * w["end"]), voice) for w in words
        ]
    texts, length = split_text(segment["text"]), segment["end"] - segment["start"]
    edges = [
        round(1000 * (segment["start"] + length * done / max(len(segment["text"]), 1)))
        for done in itertools.accumulate(map(len, texts), initial=0)
    ]
    return [
        Piece(text, *span, voice)
        for text, span in zip(texts, itertools.pairwise(edges), strict=True)
    ]


def _runs(words: Sequence[Piece], pause: int) -> Iterator[Sequence[Piece]]:
    cuts = [i for i in range(1, len(words)) if words[i].start - words[i - 1].end > pause]
    return (words[first:last] for first, last in itertools.pairwise([0, *cuts, len(words)]))


def _scheduled(cues: Sequence[Cue], length: int, limits: SubtitleSettings) -> list[Cue]:
    """Each stays to be read, as far as the next allows. Over another's speech, it waits."""
    placed, free = list[Cue](), 0
    for cue, after in itertools.zip_longest(cues, cues[1:]):
        start = max(cue.start, free)
        reading = round(1000 * max(limits.min_duration, cue.size / limits.reading_speed))
        end = max(cue.end, min(start + reading, max(cue.end, start) + _LINGER))
        if after and after.start < end:
            waits = after.start < cue.end or start > cue.start
            end = min(end, max(after.start, min(start + reading, after.start + LATEST) * waits))
        free = max(min(end, start + round(1000 * limits.max_duration)), start + 1)
        if after and after.voices != cue.voices:
            free = max(free, start + _FLASH)
        placed.append(replace(cue, start=start, end=free))
    limit = max(length, len(placed))
    for index, cue in reversed(list(enumerate(placed))):  # none may outlast the recording
        end = min(cue.end, limit)
        limit = min(cue.start, end - 1)
        placed[index] = replace(cue, start=limit, end=end)
    return placed
