"""Labels each stretch of sound as speech, not speech, missed or damaged."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tapemill.store.tables.rows import RegionKind
from tapemill.text.words import Segment
from tapemill.types import SAMPLE_RATE, Span

_BRIDGED = SAMPLE_RATE  # a shorter silence does not end a region
_MAX_PAUSE = 2 * SAMPLE_RATE  # a longer pause between words is not speech
_SPEECH_MARGIN = SAMPLE_RATE // 4  # at each end of such a pause, this much still counts as speech


@dataclass(frozen=True, order=True, slots=True)
class Region:
    start: int
    end: int
    kind: RegionKind


def label_regions(
    sound: Sequence[Span], segments: Sequence[Segment], missed: Sequence[Span] = ()
) -> list[Region]:
    """Labels a channel's stretches of sound, which grow to hold its words and their short pauses.

    Sound that is neither near a word nor missed is `not_speech`.
    """
    words = sorted((word.start, word.end) for segment in segments for word in segment.words)
    spoken, regions = joined(words, _MAX_PAUSE), list[Region]()
    for start, end in joined([*sound, *spoken], _BRIDGED):
        inside = spoken[slice(*(bisect.bisect_left(spoken, (edge,)) for edge in (start, end)))]
        edges = zip([(0, start), *inside], [*inside, (end, 0)], strict=True)
        wordless = [
            (before + _SPEECH_MARGIN * (before > start), after - _SPEECH_MARGIN * (after < end))
            for (_, before), (after, _) in edges
            if after - before > _MAX_PAUSE or not inside
        ]
        regions += _overlay([Region(start, end, "speech")], wordless, "not_speech")
    return _overlay(regions, joined(missed, _BRIDGED), "missed")


def joined(spans: Iterable[Span], longest_gap: int) -> list[Span]:
    """Returns the spans in order, with those that are no further apart than that as one."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start <= apart[-1][1] + longest_gap:
            start, end = apart[-1][0], max(end, apart.pop()[1])
        apart.append((start, end))
    return apart


def merge_regions(regions: Iterable[Region], damaged: Sequence[Span]) -> tuple[Region, ...]:
    """Sorts the regions, overlays the damaged spans, and merges neighbours of the same kind."""
    merged: list[Region] = []
    for each in _overlay(regions, damaged, "damaged"):
        goes_on = merged and (merged[-1].end, merged[-1].kind) == (each.start, each.kind)
        merged.append(Region(merged.pop().start, each.end, each.kind) if goes_on else each)
    return tuple(merged)


def _overlay(regions: Iterable[Region], spans: Sequence[Span], kind: RegionKind) -> list[Region]:
    """Returns the regions in order, with the sorted `spans` laid over them as `kind`."""
    pieces = [Region(start, end, kind) for start, end in spans]
    for region in regions:
        start = region.start
        for first, last in spans:
            if first < region.end and last > start:
                pieces.append(Region(start, first, region.kind))
                start = last
        pieces.append(Region(start, region.end, region.kind))
    return sorted(piece for piece in pieces if piece.start < piece.end)
