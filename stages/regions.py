"""Labels each stretch of sound as speech, not speech, missed or damaged."""

from collections.abc import Iterable, Sequence

from tapemill.store.tables.rows import RegionKind
from tapemill.types import SAMPLE_RATE, Span

Region = tuple[int, int, RegionKind]

_MAX_PAUSE = 2 * SAMPLE_RATE  # a longer pause between words is not speech
_SPEECH_MARGIN = SAMPLE_RATE // 4  # at each end of such a pause, this much still counts as speech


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
        regions += _overlay([(start, end, "speech")], wordless, "not_speech")
    return _overlay(regions, missed, "missed")


def merge_regions(regions: Iterable[Region], damaged: Sequence[Span]) -> list[Region]:
    """Sorts the regions, overlays the damaged spans, and merges neighbours of the same kind."""
    joined: list[Region] = []
    for start, end, kind in _overlay(regions, damaged, "damaged"):
        if joined and joined[-1][1:] == (start, kind):
            start = joined.pop()[0]
        joined.append((start, end, kind))
    return joined


def _overlay(regions: Iterable[Region], spans: Sequence[Span], kind: RegionKind) -> list[Region]:
    """Returns the regions in order, with the sorted `spans` laid over them as `kind`."""
    pieces: list[Region] = [(start, end, kind) for start, end in spans]
    for start, end, region_kind in regions:
        for first, last in spans:
            if first < end and last > start:
                pieces.append((start, first, region_kind))
                start = last
        pieces.append((start, end, region_kind))
    return sorted(piece for piece in pieces if piece[0] < piece[1])
