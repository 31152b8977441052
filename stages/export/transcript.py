"""Gathers a recording's results from the cache into rows."""

import functools
import importlib.metadata
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tapemill.configs.errors import SourceError
from tapemill.model.decoding.attempts import Decoded
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import join_texts, term
from tapemill.stages import align, audio, decode, language, windows
from tapemill.stages.discovery import printable
from tapemill.stages.export.regions import Region, classify, tidy
from tapemill.stages.export.segments import Segment, make_segments
from tapemill.stages.job import Job
from tapemill.stages.nouns import Recording, Window
from tapemill.stages.output.tables import RecordingRow, RegionRow, SegmentRow, Transcript, WordRow

_SHORTEST_WINDOW = SAMPLE_RATE // 10  # no word fits in less

_version = functools.cache(importlib.metadata.version)


@dataclass(frozen=True)
class _Heard:
    """What came of one window."""

    decoded: Decoded
    language: str
    segments: list[Segment]
    regions: list[Region]


def run(job: Job, recordings: Sequence[Recording]) -> None:
    job.deliver([_transcript(job, recording) for recording in recordings])
    for recording in recordings:
        job.tally.computed("export", recording.path)


def _transcript(job: Job, recording: Recording) -> Transcript:
    row = RecordingRow(
        path=recording.path,
        result_key=job.result_key(recording.content_hash),
        source=printable(recording.source),
        size=recording.size,
        mtime_ns=recording.mtime_ns,
        content_hash=recording.content_hash,
        status="failed",
        model=printable(job.settings.model.name),
        settings=json.dumps(job.settings.affecting_rows()),
        run_id=job.run_id,
        processed_at=datetime.now(UTC),
        tapemill_version=_version("tapemill"),
    )
    if error := job.failures.get(recording.path):
        return Transcript(replace(row, error=str(error), retry=isinstance(error, SourceError)))

    info, own = audio.info(job, recording), windows.load(job, recording)
    heard = [_hear(job, window) for window in own]
    segments, words = _text_rows(job, row, heard)
    regions = tidy((region for each in heard for region in each.regions), info.damaged)
    spoken = language.load(job, own[0]) if segments else None
    flags = {flag for segment in segments for flag in segment.flags}
    flags |= {kind for _, _, kind in regions} & {"missed", "damaged"}
    row = replace(
        row,
        status="partial" if info.damaged else "ok" if segments else "no_speech",
        flags=tuple(sorted(flags)),
        duration=info.samples / SAMPLE_RATE,
        speech_seconds=sum(end - start for start, end, kind in regions if kind == "speech")
        / SAMPLE_RATE,
        codec=info.codec,
        sample_rate=info.sample_rate,
        channels=info.channels,
        language=spoken.code if spoken else None,
        language_probability=spoken.probability if spoken else None,
        text=join_texts(segment.text for segment in segments),
    )
    region_rows = (
        RegionRow(
            path=row.path,
            result_key=row.result_key,
            channel=0,
            start_time=start / SAMPLE_RATE,
            end_time=end / SAMPLE_RATE,
            kind=kind,
        )
        for start, end, kind in regions
    )
    return Transcript(row, tuple(segments), tuple(words), tuple(region_rows))


def _hear(job: Job, window: Window) -> _Heard:
    decoded, segments = decode.load(job, window), []
    silent = decoded.silent(job.settings.decode) or window.samples < _SHORTEST_WINDOW
    if not silent:
        alignment = align.load(job, window) if job.settings.align.enabled else None
        segments = make_segments(job.engine.checkpoint.tokenizer, decoded, alignment, window.spans)
    words = [(word.start, word.end) for segment in segments for word in segment.words]
    regions = list(classify(window.spans, words, silent))
    return _Heard(decoded, language.load(job, window).code, segments, regions)


def _text_rows(
    job: Job, row: RecordingRow, heard: Sequence[_Heard]
) -> tuple[list[SegmentRow], list[WordRow]]:
    segments: list[SegmentRow] = []
    words: list[WordRow] = []
    for window in heard:
        for segment in window.segments:
            for word in segment.words if job.settings.align.enabled else ():
                words.append(
                    WordRow(
                        path=row.path,
                        result_key=row.result_key,
                        channel=0,
                        segment=len(segments),
                        word_index=len(words),
                        start_time=word.start / SAMPLE_RATE,
                        end_time=word.end / SAMPLE_RATE,
                        word=word.text.strip(),
                        term=term(word.text),
                        probability=word.probability,
                    )
                )
            segments.append(
                SegmentRow(
                    path=row.path,
                    result_key=row.result_key,
                    channel=0,
                    segment=len(segments),
                    start_time=segment.words[0].start / SAMPLE_RATE,
                    end_time=segment.words[-1].end / SAMPLE_RATE,
                    text=segment.text,
                    language=window.language,
                    tokens=segment.tokens,
                    avg_logprob=segment.avg_logprob,
                    no_speech_prob=window.decoded.no_speech_prob,
                    compression_ratio=window.decoded.compression_ratio,
                    temperature=window.decoded.temperature,
                    flags=tuple(_flags(job, window.decoded)),
                )
            )
    return segments, words


def _flags(job: Job, decoded: Decoded) -> Iterator[str]:
    settings = job.settings.decode
    if decoded.doubtful(settings):
        yield "doubtful"
    if not job.settings.align.enabled and not settings.timestamps:
        yield "estimated_times"
    if decoded.temperature != settings.temperatures[0]:
        yield "fallback"
    if decoded.repetitive(settings):
        yield "repetitive"
    if not decoded.finished:
        yield "token_limit"
