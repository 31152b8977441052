"""Says what became of each stretch of sound."""

from collections.abc import Iterable, Iterator, Sequence

from tapemill.model.shapes import SAMPLE_RATE
from tapemill.stages.nouns import Span
from tapemill.stages.output.tables import RegionKind

Region = tuple[int, int, RegionKind]

_LONGEST_PAUSE = 4 * SAMPLE_RATE  # more sound than this between words is no pause


def classify(spans: Sequence[Span], words: Sequence[Span], silent: bool) -> Iterator[Region]:
    """The regions of one window. `silent` is the judgement that it holds no speech."""
    for start, end in spans:
        inside = [word for word in words if start <= word[0] < end]
        if not inside:
            yield start, end, "not_speech" if silent or end - start <= _LONGEST_PAUSE else "missed"
            continue
        reached = start
        for (_, before), (after, _) in zip([(0, start), *inside], [*inside, (end, 0)], strict=True):
            if after - before > _LONGEST_PAUSE:
                yield reached, before, "speech"
                yield before, after, "missed"
                reached = after
        yield reached, end, "speech"


def tidy(regions: Iterable[Region], damaged: Sequence[Span]) -> list[Region]:
    """In order, with damage cut into them, and neighbours of one kind joined."""
    pieces: list[Region] = [(start, end, "damaged") for start, end in damaged]
    for start, end, kind in regions:
        for first, last in damaged:
            if first < end and last > start:
                pieces.append((start, first, kind))
                start = last
        pieces.append((start, end, kind))
    joined: list[Region] = []
    for start, end, kind in sorted(piece for piece in pieces if piece[0] < piece[1]):
        if joined and joined[-1][1:] == (start, kind):
            start = joined.pop()[0]
        joined.append((start, end, kind))
    return joined
