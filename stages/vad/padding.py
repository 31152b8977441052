"""Turns the stretches that a detector marked into regions."""

from collections.abc import Iterable, Sequence

from tapemill.types import SAMPLE_RATE, Span


def pad_and_join(
    marked: Iterable[Span], padding: int, min_silence: float, length: int, frame: int
) -> tuple[Span, ...]:
    """Pads the marked spans, and joins those less than `min_silence` apart. Units are samples.

    The detector never saw a last partial `frame`, so a region that ends that near to `length` is
    extended to it.
    """
    gap = max(min_silence - 2 * padding, 0)
    regions: list[Span] = []
    for first, last in marked:
        start, end = max(first - padding, 0), min(last + padding, length)
        if regions and start - regions[-1][1] <= gap:
            start = regions.pop()[0]
        regions.append((start, length if length - end < frame else end))
    return tuple(regions)


def within_clips(
    regions: tuple[Span, ...], clips: Sequence[float], length: int
) -> tuple[Span, ...]:
    """Returns the parts of the regions that lie within `vad.clips`."""
    edges = [*(round(time * SAMPLE_RATE) for time in clips or [0]), length]
    shared = (
        (max(start, first), min(end, last))
        for first, last in zip(edges[::2], edges[1::2], strict=False)
        for start, end in regions
    )
    return tuple((start, end) for start, end in shared if start < end)
