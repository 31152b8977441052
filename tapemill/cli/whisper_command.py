"""`tapemill FILE...`: a stand-in for `whisper`, with no server and no tables."""

import functools
import itertools
import logging
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tapemill import disk
from tapemill.api import keywords
from tapemill.api.direct import Audio, transcribe_each
from tapemill.api.transcription import verbose_lines
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings, parse_assignments
from tapemill.configs.settings import Settings
from tapemill.configs.values import WHISPER_FORMATS, WITH_SPEAKERS
from tapemill.disk import atomic_write
from tapemill.formats import writers
from tapemill.formatting import escape_controls
from tapemill.runtime.stats import RunStats
from tapemill.store.tables.rows import Transcript

log = logging.getLogger(__name__)

_SUBTITLES = {
    "highlight_words": "subtitles.highlight_words",
    "max_line_width": "subtitles.line_length",
    "max_line_count": "subtitles.lines",
    "max_words_per_line": "subtitles.line_words",
}
_FLAG_OF = {key: name for name, key in (_SUBTITLES | keywords.SETTINGS).items()}
_OWN = ("files", "output_dir", "output_name", "verbose", "word_timestamps", "strict")


def transcribe_files(given: dict[str, Any], stats: RunStats) -> bool:
    """Writes the text files for each file. Returns whether all were transcribed."""
    files, folder = list(dict.fromkeys(given["files"])), Path(given["output_dir"])
    settings, with_words = _settings(given), given.get("word_timestamps", False)
    names, failed = list(output_names(files, given.get("output_name"))), []
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--output-dir {folder} is a file. Name a folder.")
    with disk.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)

    def on_done(first: int, later: int, transcript: Transcript) -> None:
        number, row = first + later, transcript.recording
        if row.error:
            failed.append(number)
            log.error("Skipping %s: %s", files[number], row.error)
            return
        if given.get("verbose", True):
            heading = [escape_controls(f"{files[number]}:")] if len(files) > 1 else []
            for line in (*heading, *verbose_lines(transcript, with_words)):
                print(line)
        if row.status == "partial":
            log.warning("%s is damaged, and a part of it was skipped.", files[number])
        # Some formats name their recording, so it gets the file's name in place of its number.
        path = names[number] + (Path(files[number]).suffix or ".wav")
        named = replace(transcript, recording=replace(row, path=path))
        wanted = settings.speakers.wanted
        renderer = writers.RowRenderer(named, json_words=with_words or wanted)
        for kind in settings.export.formats or (WITH_SPEAKERS if wanted else WHISPER_FORMATS):
            content = renderer.render(kind, settings.subtitles, settings.export.paragraphs)
            with (
                disk.writing(folder),
                atomic_write(folder / f"{names[number]}.{kind}") as temporary,
            ):
                disk.write_file(temporary, content)

    recordings: list[Audio] = [sys.stdin.buffer if file == "-" else file for file in files]
    # Together they fill batches. Only one at a time can stop before the next is begun.
    size = 1 if given.get("strict") else len(files)
    for first in range(0, len(files), size):
        transcribe_each(
            recordings[first : first + size], settings, functools.partial(on_done, first), stats
        )
        if failed:
            break
    return not failed


def output_names(files: Sequence[str], wanted: str | None) -> Iterator[str]:
    """Yields each file's name without its extension. In a clash, it keeps that or gets a number."""
    taken, numbers = set(), defaultdict[str, Iterator[int]](lambda: itertools.count(2))
    for file in files:
        stem = wanted or ("content" if file == "-" else Path(file).stem)
        whole = [] if wanted or file == "-" else [Path(file).name]
        options = itertools.chain([stem], whole, (f"{stem}-{n}" for n in numbers[stem.lower()]))
        name = next(name for name in options if name.lower() not in taken)
        taken.add(name.lower())
        yield name


def _settings(given: dict[str, Any]) -> Settings:
    rest = {name: value for name, value in given.items() if name not in _OWN}
    if rest.get("max_words_per_line") and not rest.get("max_line_count"):
        rest["max_line_count"] = 1  # whisper then makes each line a cue
    limits = {key: rest.pop(name, None) for name, key in _SUBTITLES.items()}
    chosen = {key: value for key, value in limits.items() if value or value is False}  # 0 is unset
    if {"temperature", "temperature_increment_on_fallback"} & set(rest):
        first = rest.get("temperature", 0.0)
        step = rest.pop("temperature_increment_on_fallback", 0.2)
        count = min(int((1 + 1e-6 - first) / step), 31) if step and step > 0 and first < 1 else 0
        rest["temperature"] = [first, *(round(first + step * (n + 1), 6) for n in range(count))]
    assigned, config = parse_assignments(rest.pop("set", ())), rest.pop("config", None)
    formats = rest.pop("output_format", None)
    implied, flags = keywords.translate(rest)
    from_flags = {*chosen, *implied} - {*assigned}
    try:
        return load_settings(config, chosen | implied | assigned, formats=formats, **flags)
    except UsageError as error:
        if error.setting not in _FLAG_OF or error.setting not in from_flags:
            raise
        raise UsageError(
            f"--{_FLAG_OF[error.setting]} is refused: {error}", error.setting
        ) from error
