"""Gathers a recording's results from the cache into rows."""

import functools
import importlib.metadata
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tapemill.configs.errors import SourceError
from tapemill.inputs.paths import printable
from tapemill.model.decoding.fallback import DecodingResult
from tapemill.model.decoding.language import Language
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import join_texts, term
from tapemill.runtime.context import RunContext
from tapemill.stages import language, postprocess, windows
from tapemill.stages.audio import MediaInfo
from tapemill.stages.audio import stage as audio
from tapemill.stages.export.regions import Region, classify, tidy
from tapemill.stages.export.segments import Segment, make_segments
from tapemill.stages.export.spelling import respell
from tapemill.tables.schemas import (
    RecordingRow,
    RegionRow,
    SegmentRow,
    Status,
    Transcript,
    WordRow,
)
from tapemill.types import Recording

_version = functools.cache(importlib.metadata.version)


@dataclass(frozen=True)
class _Channel:
    """What came of all its windows."""

    recording: Recording
    info: MediaInfo
    segments: list[Segment]
    regions: list[Region]
    languages: Counter[Language]  # tokens


def run(context: RunContext, recordings: Sequence[Recording]) -> None:
    context.output.store([_transcript(context, recording) for recording in recordings])
    for recording in recordings:
        context.stats.computed("export", recording.path)


def identity(context: RunContext, recording: Recording) -> dict[str, Any]:
    """The columns of `recordings` that owe nothing to the sound."""
    return {
        "path": recording.path,
        "result_key": context.result_key(recording),
        "source": printable(recording.source),
        "size": recording.size,
        "mtime_ns": recording.mtime_ns,
        "content_hash": recording.content_hash,
        "model": printable(context.settings.model.name),
        "settings": json.dumps(context.settings_of(recording).affecting_rows()),
        "metadata": dict(recording.metadata),
        "run_id": context.run_id,
        "processed_at": datetime.now(UTC),
    }


def _transcript(context: RunContext, recording: Recording) -> Transcript:
    row = RecordingRow(
        **identity(context, recording), status="failed", tapemill_version=_version("tapemill")
    )
    if error := context.failures.get(recording.path):
        return Transcript(replace(row, error=str(error), retry=isinstance(error, SourceError)))

    channels = [_hear(context, channel) for channel in audio.channels(context, recording)]
    everything = [segment for channel in channels for segment in channel.segments]
    segments: list[SegmentRow] = []
    words: list[WordRow] = []
    regions: list[RegionRow] = []
    for channel in channels:
        spelled = respell(channel.segments, context.settings_of(recording), everything)
        its_segments, its_words = _text_rows(context, row, channel.recording, spelled)
        segments += its_segments
        words += its_words
        regions += (
            RegionRow(
                path=row.path,
                result_key=row.result_key,
                channel=channel.recording.channel or 0,
                start_time=start / SAMPLE_RATE,
                end_time=end / SAMPLE_RATE,
                kind=kind,
            )
            for start, end, kind in channel.regions
        )
    info, spoken = channels[0].info, _main_language(channels)
    flags = {flag for segment in segments for flag in segment.flags}
    flags |= {region.kind for region in regions} & {"missed", "damaged"}
    flags |= {flag for channel in channels for flag in channel.info.flags}
    status: Status = "ok" if everything or "missed" in flags else "no_speech"
    row = replace(
        row,
        status="partial" if info.damaged else status,
        flags=tuple(sorted(flags)),
        duration=info.samples / SAMPLE_RATE,
        speech_seconds=_speech_seconds(regions),
        codec=info.codec,
        sample_rate=info.sample_rate,
        channels=info.channels,
        language=spoken.code if spoken else None,
        language_probability=spoken.probability if spoken else None,
        text=_whole_text(segments),
    )
    return Transcript(row, tuple(segments), tuple(words), tuple(regions))


def _hear(context: RunContext, channel: Recording) -> _Channel:
    info, segments, regions = audio.info(context, channel), list[Segment](), list[Region]()
    languages: Counter[Language] = Counter()
    for window in windows.load(context, channel):
        heard = postprocess.hear(context, window)
        own = make_segments(heard.words, window.spans)
        missed = [span for gap in heard.missed for span in windows.part(window, gap).spans]
        spoken = [(word.start, word.end) for segment in own for word in segment.words]
        segments += own
        regions += classify(window.spans, spoken, missed)
        if own:
            languages[language.load(context, window)] += sum(len(each.tokens) for each in own)
    return _Channel(channel, info, segments, tidy(regions, info.damaged), languages)


def _main_language(channels: Sequence[_Channel]) -> Language | None:
    """The one with the most tokens, and the probability that most of those had."""
    found = sum((channel.languages for channel in channels), Counter[Language]())
    codes: Counter[str] = Counter()
    for each, tokens in found.items():
        codes[each.code] += tokens
    return max(found, key=lambda each: (codes[each.code], found[each]), default=None)


def _speech_seconds(regions: Sequence[RegionRow]) -> float:
    """Speech on two channels at once counts once."""
    total = reached = 0.0
    for start, end in sorted((r.start_time, r.end_time) for r in regions if r.kind == "speech"):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total


def _whole_text(segments: Sequence[SegmentRow]) -> str:
    """In order of time, with a line for each turn of a channel."""
    ordered = sorted(segments, key=lambda segment: segment.start_time)
    turns = itertools.groupby(ordered, lambda segment: (segment.channel, segment.speaker))
    return "\n".join(
        (f"{speaker}: " if speaker else "") + join_texts(segment.text for segment in turn)
        for (_, speaker), turn in turns
    )


def _text_rows(
    context: RunContext, row: RecordingRow, channel: Recording, heard: Sequence[Segment]
) -> tuple[list[SegmentRow], list[WordRow]]:
    segments: list[SegmentRow] = []
    words: list[WordRow] = []
    number, names = channel.channel or 0, context.settings_of(channel).audio.channel_names
    speaker = names[number] if number < len(names) else None
    for segment in heard:
        for word in segment.words if context.settings.align.enabled else ():
            words.append(
                WordRow(
                    path=row.path,
                    result_key=row.result_key,
                    channel=number,
                    speaker=speaker,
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
                channel=number,
                speaker=speaker,
                segment=len(segments),
                start_time=segment.words[0].start / SAMPLE_RATE,
                end_time=segment.words[-1].end / SAMPLE_RATE,
                text=segment.text,
                language=segment.language,
                tokens=segment.tokens,
                avg_logprob=segment.avg_logprob,
                no_speech_prob=segment.decoded.speech_scores.no_speech_prob,
                compression_ratio=segment.decoded.compression_ratio,
                temperature=segment.decoded.temperature,
                flags=tuple(_flags(context, segment.decoded)),
            )
        )
    return segments, words


def _flags(context: RunContext, decoded: DecodingResult) -> Iterator[str]:
    settings = context.settings.decode
    if decoded.doubtful(settings):
        yield "doubtful"
    if not context.settings.align.enabled and not settings.timestamps:
        yield "estimated_times"
    if decoded.temperature != settings.temperatures[0]:
        yield "fallback"
    if decoded.repetitive:
        yield "repetitive"
    if not decoded.finished and not decoded.repetitive:
        yield "token_limit"
