"""The `export` stage is the sink: it turns a recording's text into rows, with times in seconds."""

import functools
import importlib.metadata
import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tapemill.configs.errors import LostSourceError, SourceError, as_failure, stops_the_run
from tapemill.formats.result import whole_text
from tapemill.inputs.paths import printable
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import AUDIO, all_channels
from tapemill.stages.speakers.naming import NAMING
from tapemill.stages.transcript import FinishingStage
from tapemill.store.tables.rows import (
    LOW_CONFIDENCE,
    RecordingRow,
    RegionRow,
    SegmentRow,
    Status,
    Transcript,
    WordRow,
    turn_rows,
)
from tapemill.text.words import Scores, Segment, term
from tapemill.types import SAMPLE_RATE, Recording

_FEWEST_JUDGED = 3  # words; an "Okay." is unlikely as it has many spellings, and is seldom wrong

_version = functools.cache(importlib.metadata.version)


class ExportStage(FinishingStage[Transcript]):
    """Its results are filed under `result_key`, so every setting that affects rows reruns it."""

    needs = (AUDIO, NAMING)

    def finish(self, context: RunContext, recording: Recording) -> Transcript:
        row = RecordingRow(
            **file_columns(context, recording),
            result_key=str(context.result_key(recording)),
            model=printable(context.settings_of(recording).model.name),
            settings=json.dumps(context.values_of(recording)),
            status="failed",
            tapemill_version=_version("tapemill"),
        )
        try:
            if recording.path not in context.failures:
                return _rows(context, recording, row)
        except Exception as error:
            if isinstance(error, LostSourceError) or stops_the_run(error):
                raise
            context.failures[recording.path] = as_failure(error)
        cause = context.failures[recording.path]
        return Transcript(replace(row, error=str(cause), retry=isinstance(cause, SourceError)))


EXPORT = ExportStage()


def file_columns(context: RunContext, recording: Recording) -> dict[str, Any]:
    """Returns the columns of `recordings` that describe the file and the run, not the sound."""
    return {
        "path": recording.path,
        "source": printable(recording.source),
        "size": recording.size,
        "mtime_ns": recording.mtime_ns,
        "content_hash": recording.content_hash,
        "metadata": dict(recording.metadata),
        "run_id": context.run_id,
        "processed_at": datetime.now(UTC),
    }


def _rows(context: RunContext, recording: Recording, row: RecordingRow) -> Transcript:
    text, is_aligned = context.get(NAMING, recording), context.settings_of(recording).align.enabled
    infos = [context.get(AUDIO, channel) for channel in all_channels(context, recording)]
    segments, words, regions = list[SegmentRow](), list[WordRow](), list[RegionRow]()
    for channel, own, own_regions in zip(text.channels, text.segments, text.regions, strict=True):
        place: dict[str, Any] = {"path": row.path, "result_key": row.result_key, "channel": channel}
        segments += _segment_rows(place, own)
        words += _word_rows(place, own if is_aligned else ())
        regions += (
            RegionRow(**place, **_times(each.start, each.end), kind=each.kind)
            for each in own_regions
        )
    flags = {*text.flags, *(flag for each in (*segments, *infos) for flag in each.flags)}  # type: ignore[attr-defined]
    flags |= {region.kind for region in regions} & {"missed", "damaged"}
    status: Status = "ok" if text.language or "missed" in flags else "no_speech"
    row = replace(
        row,
        status="partial" if any(info.damaged for info in infos) else status,
        flags=tuple(sorted(flags)),
        duration=AUDIO.seconds(context, recording),
        speech_seconds=_speech_seconds(regions),
        codec=infos[0].codec,
        sample_rate=infos[0].sample_rate,
        channels=infos[0].channels,
        language=text.language,
        language_probability=text.language_probability,
        text=whole_text(segments),
        confidence=_confidence(each for own in text.segments for each in own),
    )
    turns = tuple(turn_rows(row.path, row.result_key, text.turns))
    return Transcript(row, tuple(segments), tuple(words), tuple(regions), turns)


def _segment_rows(place: dict[str, Any], segments: Sequence[Segment]) -> Iterator[SegmentRow]:
    for number, segment in enumerate(segments):
        scores, logprobs = segment.scores or Scores(), segment.logprobs
        is_judged = segment.scores and len(segment.words) >= _FEWEST_JUDGED
        is_unlikely = is_judged and (_confidence([segment]) or 0) < LOW_CONFIDENCE
        yield SegmentRow(
            **place,
            **_times(segment.words[0].start, segment.words[-1].end),
            speaker=segment.speaker,
            segment=number,
            text=segment.text,
            language=segment.language,
            tokens=segment.tokens,
            avg_logprob=statistics.fmean(logprobs) if logprobs else 0.0,
            no_speech_prob=scores.no_speech_prob,
            compression_ratio=scores.compression_ratio,
            temperature=scores.temperature,
            model=scores.model and printable(scores.model),
            flags=tuple(sorted([*segment.flags, *["low_confidence"] * bool(is_unlikely)])),
        )


def _word_rows(place: dict[str, Any], segments: Sequence[Segment]) -> Iterator[WordRow]:
    words = ((number, word) for number, segment in enumerate(segments) for word in segment.words)
    for index, (number, word) in enumerate(words):
        yield WordRow(
            **place,
            start_time=word.start / SAMPLE_RATE,
            end_time=word.end / SAMPLE_RATE,
            speaker=word.speaker,
            segment=number,
            word_index=index,
            word=word.text.strip(),
            term=term(word.text),
            probability=word.probability,
        )


def _times(start: int, end: int) -> dict[str, Any]:
    return {"start_time": start / SAMPLE_RATE, "end_time": end / SAMPLE_RATE}


def _confidence(segments: Iterable[Segment]) -> float | None:
    """Returns the mean probability of the segments' words."""
    probabilities = [word.probability for segment in segments for word in segment.words]
    return statistics.fmean(probabilities) if probabilities else None


def _speech_seconds(regions: Sequence[RegionRow]) -> float:
    """Returns the length of all speech. Speech on two channels at once counts once."""
    total = reached = 0.0
    for start, end in sorted((r.start_time, r.end_time) for r in regions if r.kind == "speech"):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total
