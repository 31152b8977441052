"""Labels each stretch of sound as speech, not speech, missed or damaged."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tapemill.store.tables.rows import RegionKind
from tapemill.text.words import Segment
from tapemill.types import SAMPLE_RATE, Span

_BRIDGED = SAMPLE_RATE  # a pause between words that lie outside the sound that `vad` found
_MAX_PAUSE = 2 * SAMPLE_RATE  # a longer pause between words is not speech
_SPEECH_MARGIN = SAMPLE_RATE // 4  # at each end of such a pause, this much still counts as speech


@dataclass(frozen=True, order=True, slots=True)
class Region:
    start: int
    end: int
    kind: RegionKind


def label_regions(
    spans: Sequence[Span], words: Sequence[Span], missed: Sequence[Span]
) -> list[Region]:
    """Labels one window's spans. Sound that is neither near a word nor missed is `not_speech`."""
    regions: list[Region] = []
    for start, end in spans:
        inside = [word for word in words if start <= word[0] < end]
        wordless = [(start, end)]
        if inside:
            edges = zip([(0, start), *inside], [*inside, (end, 0)], strict=True)
            wordless = [
                (before + _SPEECH_MARGIN * (before > start), after - _SPEECH_MARGIN * (after < end))
                for (_, before), (after, _) in edges
                if after - before > _MAX_PAUSE
            ]
        regions += _overlay([Region(start, end, "speech")], wordless, "not_speech")
    return _overlay(regions, missed, "missed")


def regions_around(sound: Sequence[Span], segments: Sequence[Segment]) -> list[Region]:
    """Labels the stretches of sound, which grow to hold words that lie where none was found."""
    words = [(word.start, word.end) for segment in segments for word in segment.words]
    spans: list[Span] = []
    for start, end in sorted([*sound, *words]):
        if spans and start <= spans[-1][1] + _BRIDGED:
            start, end = spans[-1][0], max(end, spans.pop()[1])
        spans.append((start, end))
    regions: list[Region] = []
    for span in spans:
        first, last = (bisect.bisect_left(words, (edge,)) for edge in span)
        regions += label_regions([span], words[first:last], ())
    return regions


def merge_regions(regions: Iterable[Region], damaged: Sequence[Span]) -> tuple[Region, ...]:
    """Sorts the regions, overlays the damaged spans, and merges neighbours of the same kind."""
    joined: list[Region] = []
    for each in _overlay(regions, damaged, "damaged"):
        goes_on = joined and (joined[-1].end, joined[-1].kind) == (each.start, each.kind)
        joined.append(Region(joined.pop().start, each.end, each.kind) if goes_on else each)
    return tuple(joined)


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
