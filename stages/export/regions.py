"""Says what became of each stretch of sound."""

from collections.abc import Iterable, Sequence

from tapemill.model.shapes import SAMPLE_RATE
from tapemill.tables.schemas import RegionKind
from tapemill.types import Span

Region = tuple[int, int, RegionKind]

_MAX_PAUSE = 2 * SAMPLE_RATE  # more than this between words is not part of the speech
_SPEECH_MARGIN = SAMPLE_RATE // 4  # on each side of speech, before such a stretch


def classify(spans: Sequence[Span], words: Sequence[Span], missed: Sequence[Span]) -> list[Region]:
    """The regions of one window. What is neither near its words nor missed is not speech."""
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


def tidy(regions: Iterable[Region], damaged: Sequence[Span]) -> list[Region]:
    """In order, with damage cut into them, and neighbours of one kind joined."""
    joined: list[Region] = []
    for start, end, kind in _overlay(regions, damaged, "damaged"):
        if joined and joined[-1][1:] == (start, kind):
            start = joined.pop()[0]
        joined.append((start, end, kind))
    return joined


def _overlay(regions: Iterable[Region], spans: Sequence[Span], kind: RegionKind) -> list[Region]:
    """In order, with these spans, which are in order too, cut into them."""
    pieces: list[Region] = [(start, end, kind) for start, end in spans]
    for start, end, region_kind in regions:
        for first, last in spans:
            if first < end and last > start:
                pieces.append((start, first, region_kind))
                start = last
        pieces.append((start, end, region_kind))
    return sorted(piece for piece in pieces if piece[0] < piece[1])
