"""Computes what a recording's page shows."""

import json
import os
import urllib.parse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.languages import language_name
from tapemill.formats.result import ResultSegment, as_result, written_language
from tapemill.hashing import digest
from tapemill.inputs.paths import S3, on_disk
from tapemill.store.report.flags import DOUBTS, find_concerns
from tapemill.store.tables.rows import Transcript


class _Line(NamedTuple):
    """A segment, or a stretch without words. It is something to check if it has flags."""

    start: float
    end: float
    flags: Sequence[str]
    segment: ResultSegment | None = None
    channel: int | None = None


def page_name(path: str) -> str:
    """Returns the page's path. It uses a hash, as `path` may not be a valid file name."""
    name = digest(path)[:16]
    return f"recordings/{name[:2]}/{name[2:]}.html"


def describe(transcript: Transcript, page: Path, audio: Path | None) -> dict[str, Any]:
    """`audio` is the player's own file, if it has one."""
    row, lanes = transcript.recording, defaultdict(list)
    turns = defaultdict(list)
    for turn in transcript.turns:
        if turn.speaker:
            turns[turn.speaker].append(turn)
    for region in transcript.regions:
        lanes[region.channel].append(region)
    concerns = find_concerns(row.status, row.flags, row.confidence)
    lines = sorted(
        [*_text_lines(transcript, concerns), *_gaps(transcript)], key=attrgetter("start")
    )
    return {
        "row": row,
        "tags": list(dict.fromkeys([*(concerns or [row.status]), *row.flags])),
        # As in the overview, a few unsure lines are no reason to check a recording.
        "to_check": sum(bool(line.flags) for line in lines) if concerns else 0,
        "language": row.language and language_name(row.language),
        "written_language": written_language(row.language, row.settings),
        "sources": [audio.name] * 2 if audio else _audio_urls(row.source, page),
        "channel_names": _channel_names(transcript),
        "lanes": sorted(lanes.items()),
        "speakers": turns,
        # Steps of the golden angle keep any number of neighbouring hues far apart.
        "hues": {speaker: round(255 + 137.5 * n) % 360 for n, speaker in enumerate(turns)},
        "lines": lines,
    }


def _text_lines(transcript: Transcript, concerns: Sequence[str]) -> Iterator[_Line]:
    """Marks doubtful lines. If only the whole is doubtful, the least likely line stands for it."""
    segments = as_result(transcript)["segments"]
    rows = sorted(transcript.segments, key=attrgetter("start_time"))
    doubts = [[flag for flag in row.flags if flag in DOUBTS] for row in rows]
    if "doubtful" in concerns and rows and not any(doubts):
        doubts[min(range(len(rows)), key=lambda n: rows[n].avg_logprob)] = ["low_confidence"]
    for segment, flags in zip(segments, doubts, strict=True):
        yield _Line(segment["start"], segment["end"], flags, segment)


def _channel_names(transcript: Transcript) -> dict[int, str]:
    """Calls a channel after its only speaker, or else by the name that it was given."""
    row, speakers = transcript.recording, defaultdict(set)
    given = json.loads(row.settings).get("audio.channel_names") or ()
    for segment in transcript.segments:
        speakers[segment.channel].add(segment.speaker)
    names = {} if "too_few_channels" in row.flags else dict(enumerate(given))
    return names | {
        n: name for n, own in speakers.items() for name in own if name and len(own) == 1
    }


def _gaps(transcript: Transcript) -> Iterator[_Line]:
    for region in transcript.regions:
        if region.kind in ("missed", "damaged"):
            yield _Line(region.start_time, region.end_time, [region.kind], channel=region.channel)
    if "truncated" in transcript.recording.flags:
        end = transcript.recording.duration or 0
        yield _Line(end, end, ["truncated"])


def _audio_urls(source: str, page: Path) -> list[str]:
    """Returns a relative and an absolute URL for the audio, or none for a file in S3.

    The relative one works if the archive and the output move together, and the absolute one if only
    the output moves.
    """
    if source.startswith(S3):
        return []
    source = on_disk(source)
    relative = os.path.relpath(source, page.parent.resolve())
    return [urllib.parse.quote(os.fsencode(relative)), Path(source).as_uri()]
