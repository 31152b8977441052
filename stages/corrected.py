"""Turns a person's correction into the segments and regions that the model's text would have."""

import bisect
import itertools
from collections.abc import Callable, Sequence

from tapemill.stages.regions import Region, label_regions
from tapemill.stages.whisper.segments import Segment, TimedWord
from tapemill.store.tables.corrections import Correction
from tapemill.types import SAMPLE_RATE, Span

_BRIDGED = SAMPLE_RATE  # a pause between words that lie outside the sound that `vad` found


def corrected_segments(
    correction: Correction,
    channel: int,
    length: int,
    attribute: Callable[[Sequence[Span]], Sequence[str | None]] | None,
) -> list[Segment]:
    """Returns one channel's segments. If the audio has become too short, they are squeezed in."""
    reach = max(word.end for segment in correction.segments for word in segment.words)
    scale, segments = min(length / max(reach, 1), 1), list[Segment]()
    for each in (each for each in correction.segments if each.channel == channel):
        times = [(int(word.start * scale), int(word.end * scale)) for word in each.words]
        speakers = attribute(times) if attribute else [each.speaker] * len(times)
        words = (
            TimedWord(word.text, *when, 1.0, speaker)
            for word, when, speaker in zip(each.words, times, speakers, strict=True)
        )
        flags = ("poorly_aligned",) * each.poorly_aligned
        segments += (
            Segment(tuple(own), (), 0.0, each.language, None, flags)
            for _, own in itertools.groupby(words, lambda word: word.speaker)
        )
    return segments


def corrected_regions(sound: Sequence[Span], segments: Sequence[Segment]) -> list[Region]:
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
