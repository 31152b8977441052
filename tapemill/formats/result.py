"""Converts a recording's rows to the shape of openai-whisper's result."""

import itertools
import json
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from tapemill.store.tables.rows import SegmentRow, Transcript, WordRow
from tapemill.text.words import is_unspaced, join_texts


class ResultWord(TypedDict):
    word: str
    start: float
    end: float
    probability: float
    speaker: NotRequired[str]


class ResultSegment(TypedDict):
    id: int
    seek: int  # its start, in hundredths of a second
    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: NotRequired[list[ResultWord]]
    channel: NotRequired[int]  # only if a channel other than the first has words
    speaker: NotRequired[str]


class Transcription(TypedDict):
    text: str
    segments: list[ResultSegment]
    language: str | None


def as_result(transcript: Transcript, with_words: bool = True) -> Transcription:
    """Builds the result. As in openai-whisper, segments and words keep their leading space."""
    rows = sorted(transcript.segments, key=lambda row: row.start_time)
    several = any(row.channel for row in rows)
    segments = [_segment(number, row, several) for number, row in enumerate(rows)]
    numbers = {(row.channel, row.segment): number for number, row in enumerate(rows)}
    timed = transcript.words if with_words else ()
    for place, grouped in itertools.groupby(timed, lambda row: (row.channel, row.segment)):
        segment, own = segments[numbers[place]], list(grouped)
        segment["words"] = list(map(_word, own, spaced_words(segment["text"], own)))
    text = "".join(segment["text"] for segment in segments)
    return Transcription(text=text, segments=segments, language=transcript.recording.language)


def spaced_words(text: str, words: Sequence[WordRow]) -> list[str]:
    """Returns a segment's words as its text has them, each with the space before it."""
    found, start = [], 0
    for row in words:
        end = text.index(row.word, start) + len(row.word)
        found.append(text[start:end])
        start = end
    return found


def whole_text(segments: Sequence[SegmentRow]) -> str:
    """Returns the text in order of time, with a line for each turn of a speaker or channel."""
    ordered = sorted(segments, key=lambda segment: segment.start_time)
    turns = itertools.groupby(ordered, lambda segment: (segment.channel, segment.speaker))
    return "\n".join(
        (f"{speaker}: " if speaker else "") + join_texts(segment.text for segment in turn)
        for (_, speaker), turn in turns
    )


def spoken_text(segments: Sequence[SegmentRow]) -> str:
    """Returns the text in order of time, without the speakers' names."""
    return join_texts(each.text for each in sorted(segments, key=lambda each: each.start_time))


def written_language(language: str | None, settings: str) -> str | None:
    """Returns the language of a recording's text, which is English for a translation."""
    return "en" if json.loads(settings).get("decode.task") == "translate" else language


def is_dialogue(transcript: Transcript) -> bool:
    """Says whether the speakers take turns on one channel, so that a name holds until the next."""
    settings = json.loads(transcript.recording.settings)
    by_turns = settings.get("speakers.enabled") or settings.get("speakers.rttm")
    if "corrected" in transcript.recording.flags:
        by_turns = any(row.speaker for row in transcript.segments)
    return bool(by_turns) and len({row.channel for row in transcript.segments}) == 1


def _word(row: WordRow, written: str) -> ResultWord:
    word = ResultWord(
        word=written, start=row.start_time, end=row.end_time, probability=row.probability
    )
    if row.speaker:
        word["speaker"] = row.speaker
    return word


def _segment(number: int, row: SegmentRow, with_channel: bool) -> ResultSegment:
    segment = ResultSegment(
        id=number,
        seek=round(row.start_time * 100),
        start=row.start_time,
        end=row.end_time,
        text=row.text if is_unspaced(row.text) else f" {row.text}",
        tokens=list(row.tokens),
        temperature=row.temperature,
        avg_logprob=row.avg_logprob,
        compression_ratio=row.compression_ratio,
        no_speech_prob=row.no_speech_prob,
    )
    if with_channel:
        segment["channel"] = row.channel
    if row.speaker:
        segment["speaker"] = row.speaker
    return segment
