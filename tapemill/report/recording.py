"""Computes what a recording's page shows."""

import os
import urllib.parse
from collections import defaultdict
from pathlib import Path
from typing import Any

from tapemill.configs.hashing import digest
from tapemill.configs.languages import language_name
from tapemill.formats.result import as_result, written_language
from tapemill.inputs.paths import S3, on_disk
from tapemill.tables.schemas import Transcript


def page_name(path: str) -> str:
    """Returns the page's path. It uses a hash, as `path` may not be a valid file name."""
    name = digest(path)[:16]
    return f"recordings/{name[:2]}/{name[2:]}.html"


def describe(transcript: Transcript, page: Path) -> dict[str, Any]:
    row, lanes = transcript.recording, defaultdict(list)
    turns = defaultdict(list)
    for turn in transcript.turns:
        if turn.speaker:
            turns[turn.speaker].append(turn)
    for region in transcript.regions:
        lanes[region.channel].append(region)
    return {
        "row": row,
        "language": row.language and language_name(row.language),
        "written_language": written_language(row),
        "sources": _audio_urls(row.source, page),
        "lanes": sorted(lanes.items()),
        "speakers": turns,
        # Steps of the golden angle keep any number of neighbouring hues far apart.
        "hues": {speaker: round(255 + 137.5 * n) % 360 for n, speaker in enumerate(turns)},
        "segments": as_result(transcript)["segments"],
    }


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
