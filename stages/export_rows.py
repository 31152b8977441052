"""Turns one channel's segments and regions into rows, with times in seconds."""

import statistics
from collections.abc import Iterator, Sequence

from tapemill.configs.settings import Settings
from tapemill.stages.regions import Region
from tapemill.stages.whisper.segments import Segment
from tapemill.store.tables.rows import LOW_CONFIDENCE, RecordingRow, RegionRow, SegmentRow, WordRow
from tapemill.text.words import term
from tapemill.types import SAMPLE_RATE

_FEWEST_JUDGED = (
    3  # words; an "Okay." is unlikely because it has many spellings, and is seldom wrong
)


def text_rows(
    recording: RecordingRow, channel: int, segments: Sequence[Segment], settings: Settings
) -> tuple[list[SegmentRow], list[WordRow]]:
    segment_rows, word_rows = list[SegmentRow](), list[WordRow]()
    for number, segment in enumerate(segments):
        for word in segment.words if settings.align.enabled else ():
            word_rows.append(
                WordRow(
                    path=recording.path,
                    result_key=recording.result_key,
                    channel=channel,
                    speaker=word.speaker,
                    segment=number,
                    word_index=len(word_rows),
                    start_time=word.start / SAMPLE_RATE,
                    end_time=word.end / SAMPLE_RATE,
                    word=word.text.strip(),
                    term=term(word.text),
                    probability=word.probability,
                )
            )
        decoded = segment.decoded
        segment_rows.append(
            SegmentRow(
                path=recording.path,
                result_key=recording.result_key,
                channel=channel,
                speaker=segment.speaker,
                segment=number,
                start_time=segment.words[0].start / SAMPLE_RATE,
                end_time=segment.words[-1].end / SAMPLE_RATE,
                text=segment.text,
                language=segment.language,
                tokens=segment.tokens,
                avg_logprob=segment.avg_logprob,
                no_speech_prob=decoded.speech_scores.no_speech_prob if decoded else 0.0,
                compression_ratio=decoded.compression_ratio if decoded else 1.0,
                temperature=decoded.temperature if decoded else 0.0,
                flags=tuple(_flags(segment, settings)),
            )
        )
    return segment_rows, word_rows


def region_rows(
    recording: RecordingRow, channel: int, regions: Sequence[Region]
) -> list[RegionRow]:
    return [
        RegionRow(
            path=recording.path,
            result_key=recording.result_key,
            channel=channel,
            start_time=start / SAMPLE_RATE,
            end_time=end / SAMPLE_RATE,
            kind=kind,
        )
        for start, end, kind in regions
    ]


def confidence(segments: Sequence[Segment]) -> float | None:
    """Returns the mean probability of the segments' words."""
    probabilities = [word.probability for segment in segments for word in segment.words]
    return statistics.fmean(probabilities) if probabilities else None


def _flags(segment: Segment, settings: Settings) -> Iterator[str]:
    yield from segment.flags
    if (decoded := segment.decoded) is None:
        return
    if decoded.doubtful(settings.decode):
        yield "doubtful"
    if not settings.align.enabled and not settings.decode.timestamps:
        yield "estimated_times"
    if decoded.temperature != settings.decode.temperatures[0]:
        yield "fallback"
    if len(segment.words) >= _FEWEST_JUDGED and (confidence([segment]) or 0) < LOW_CONFIDENCE:
        yield "low_confidence"
    if decoded.repetitive:
        yield "repetitive"
    if not decoded.finished and not decoded.repetitive:
        yield "token_limit"
