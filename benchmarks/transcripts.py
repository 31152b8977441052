"""Transcribes recordings with tapemill and with faster-whisper, into one common form."""

import hashlib
import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

import soundfile

from benchmarks import harness
from tapemill.configs.folders import home

ENGLISH = ("--language", "en")
SPLIT = ("--channels", "split")
INTERVIEW, MEETING = "speakers/osce-CAR0001.mp3", "speakers/ami-ES2004a.flac"  # in the data folder


@dataclass(frozen=True)
class Trial:
    """A recording, and the flags to transcribe it with."""

    file: Path
    flags: tuple[str, ...] = ()  # tapemill's; the peer knows only ENGLISH and SPLIT


@dataclass(frozen=True)
class TimedText:
    """A word or a segment."""

    start: float
    end: float
    text: str = ""
    channel: int = 0
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class ToolTranscript:
    status: str
    error: str | None = None
    language: str | None = None
    text: str = ""
    words: Sequence[TimedText] = ()
    segments: Sequence[TimedText] = ()
    channel_texts: Mapping[int, str] = field(default_factory=dict)

    def channel(self, number: int) -> "ToolTranscript":
        words = [word for word in self.words if word.channel == number]
        segments = [segment for segment in self.segments if segment.channel == number]
        text = self.channel_texts.get(number, "").strip()
        return ToolTranscript(self.status, self.error, self.language, text, words, segments)


ToolTranscripts = Mapping[Trial, ToolTranscript]


def by_flags(trials: Sequence[Trial]) -> dict[tuple[str, ...], list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.flags].append(trial)
    return groups


def by_tapemill(trials: Sequence[Trial], *flags: object, cache: Path | None) -> ToolTranscripts:
    """Transcribes copies of the recordings with tapemill, in one run for each set of flags."""
    found = {}
    for own, group in by_flags(trials).items():
        names = {trial: f"{number}-{trial.file.name}" for number, trial in enumerate(group)}
        with tempfile.TemporaryDirectory() as folder:
            for trial, name in names.items():
                shutil.copy(trial.file, Path(folder, name))
            run = harness.run_tapemill([Path(folder)], *flags, *own, cache=cache, statuses=(0, 1))
        found |= {trial: from_tables(run.tables, name) for trial, name in names.items()}
    return found


def from_tables(tables: Mapping[str, list[dict]], path: str) -> ToolTranscript:
    def spans(table: str, text: str) -> list[TimedText]:
        rows = [row for row in tables.get(table, ()) if row["path"] == path]
        rows.sort(key=lambda row: (row["channel"], row["segment"], row.get("word_index", 0)))
        return [
            TimedText(r["start_time"], r["end_time"], r[text], r["channel"], r.get("flags", ()))
            for r in rows
        ]

    words, segments = spans("words", "word"), spans("segments", "text")
    texts = {
        channel: " ".join(segment.text for segment in own)
        for channel, own in groupby(segments, lambda segment: segment.channel)
    }
    for row in tables["recordings"]:
        if row["path"] == path:
            facts = row["status"], row["error"], row["language"], row["text"] or ""
            return ToolTranscript(*facts, words, segments, texts)
    return ToolTranscript("absent", "it has no row")


def by_peer(trials: Sequence[Trial], model: str) -> ToolTranscripts:
    """Transcribes with faster-whisper, and caches its reports by model, flags and file content."""
    store = home() / "benchmarks" / f"faster-whisper-{version('faster-whisper')}-{model}.jsonl"
    store.parent.mkdir(parents=True, exist_ok=True)
    store.touch()
    kept = dict(map(json.loads, store.read_text().splitlines()))
    keys = {
        trial: " ".join([hashlib.sha256(trial.file.read_bytes()).hexdigest(), *trial.flags])
        for trial in trials
    }
    for flags, group in by_flags([trial for trial in trials if keys[trial] not in kept]).items():
        for trial, reports in zip(group, run_peer(group, model, flags), strict=True):
            kept[keys[trial]] = reports
            with store.open("a") as lines:
                lines.write(json.dumps([keys[trial], reports]) + "\n")
    return {trial: from_reports(kept[keys[trial]]) for trial in trials}


def run_peer(trials: Sequence[Trial], model: str, flags: tuple[str, ...]) -> list[list[dict]]:
    """Returns each trial's reports: one, or one for each channel if the channels are split."""
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for number, trial in enumerate(trials):
            copy = Path(folder, f"{number}-{trial.file.name}")
            shutil.copy(trial.file, copy)
            inputs.append(split(copy) if flags == SPLIT else [copy])
        every = [file for files in inputs for file in files]
        run = harness.run_faster_whisper(model, every, *(() if flags == SPLIT else flags))
    return [[run.reports[file.name] for file in files] for files in inputs]


def split(file: Path) -> list[Path]:
    samples, rate = soundfile.read(file, dtype="int16", always_2d=True)
    files = [file.with_suffix(f".{number}.wav") for number in range(samples.shape[1])]
    for each, channel in zip(files, samples.T, strict=True):
        soundfile.write(each, channel, rate)
    return files


def from_reports(reports: Sequence[dict]) -> ToolTranscript:
    """Builds a transcript from the peer's reports, inferring the status that they lack."""
    words, segments = [], []
    for channel, report in enumerate(reports):
        if "error" in report:
            return ToolTranscript("failed", report["error"])
        words += [
            TimedText(start, end, text.strip(), channel) for start, end, text in report["words"]
        ]
        segments += [TimedText(start, end, "", channel) for start, end in report["segments"]]
    texts = {channel: report["text"] for channel, report in enumerate(reports)}
    text = "".join(texts.values()).strip()
    status = "ok" if text else "no_speech"
    return ToolTranscript(status, None, reports[0]["language"], text, words, segments, texts)
