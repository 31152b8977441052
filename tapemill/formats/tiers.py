"""Sorts a recording's text into a tier for each speaker, as annotation tools expect it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tapemill.formats.cues import cue_words
from tapemill.formats.result import ResultSegment, Transcription
from tapemill.formats.types import Speaker
from tapemill.text.words import join_texts, without_controls


class Interval(NamedTuple):
    start: int  # milliseconds
    end: int
    text: str
    probability: float | None = None


@dataclass(frozen=True)
class Tier:
    """Its intervals are in order, and each lasts a millisecond or more. None overlap."""

    name: str
    speaker: Speaker
    segments: list[Interval]
    words: list[Interval]
    has_word_times: bool  # without them, the words share their segment's time


def make_tiers(result: Transcription) -> list[Tier]:
    """Returns the tiers by channel, and then in order of first speech. There is at least one."""
    spoken: dict[Speaker, list[ResultSegment]] = defaultdict(list)
    for segment in result["segments"]:
        spoken[Speaker(segment.get("channel", 0), segment.get("speaker"))].append(segment)
    speakers = sorted(spoken, key=lambda speaker: speaker.channel or 0) or [Speaker(0, None)]
    split, used, tiers = any(speaker.channel for speaker in speakers), Counter[str](), []
    for speaker in speakers:
        name = without_controls(speaker.name or "").strip()
        name = name or (f"channel {speaker.channel}" if split else "speech")
        used[name] += 1
        own = spoken[speaker]
        segments = (
            Interval(round(1000 * s["start"]), round(1000 * s["end"]), s["text"]) for s in own
        )
        tiers.append(
            Tier(
                name if used[name] == 1 else f"{name} ({used[name]})",
                speaker,
                apart(segments),
                apart(word for segment in own for word in _words(segment, speaker)),
                any("words" in segment for segment in own),
            )
        )
    return tiers


def _words(segment: ResultSegment, speaker: Speaker) -> Iterable[Interval]:
    probabilities = iter([word["probability"] for word in segment.get("words", ())])
    return (
        Interval(word.start, word.end, word.text, next(probabilities, None))
        for word in cue_words(segment, speaker)
    )


def apart(intervals: Iterable[Interval]) -> list[Interval]:
    """Trims overlaps. An interval that is left with no time joins the one before."""
    kept: list[Interval] = []
    for each in intervals:
        text = without_controls(each.text).strip()
        start = max(each.start, kept[-1].end if kept else 0)
        if kept and each.end <= kept[-1].end:
            kept[-1] = kept[-1]._replace(text=join_texts([kept[-1].text, text]))
        else:
            kept.append(each._replace(start=start, end=max(each.end, start + 1), text=text))
    return kept
