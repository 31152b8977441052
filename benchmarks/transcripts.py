"""What tapemill and faster-whisper make of some recordings, in one shape."""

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


@dataclass(frozen=True)
class Job:
    file: Path
    flags: tuple[str, ...] = ()  # tapemill's; the peer knows only ENGLISH and SPLIT


@dataclass(frozen=True)
class Span:
    """A word or a segment."""

    start: float
    end: float
    text: str = ""
    channel: int = 0


@dataclass(frozen=True)
class Transcript:
    status: str
    error: str | None = None
    language: str | None = None
    text: str = ""
    words: Sequence[Span] = ()
    segments: Sequence[Span] = ()
    channel_texts: Mapping[int, str] = field(default_factory=dict)

    def channel(self, number: int) -> "Transcript":
        words = [word for word in self.words if word.channel == number]
        segments = [segment for segment in self.segments if segment.channel == number]
        text = self.channel_texts.get(number, "").strip()
        return Transcript(self.status, self.error, self.language, text, words, segments)


Transcripts = Mapping[Job, Transcript]


def by_flags(jobs: Sequence[Job]) -> dict[tuple[str, ...], list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.flags].append(job)
    return groups


def by_tapemill(jobs: Sequence[Job], *flags: object, cache: Path | None) -> Transcripts:
    """In one run for each set of flags, from a folder of copies."""
    found = {}
    for own, group in by_flags(jobs).items():
        names = {job: f"{number}-{job.file.name}" for number, job in enumerate(group)}
        with tempfile.TemporaryDirectory() as folder:
            for job, name in names.items():
                shutil.copy(job.file, Path(folder, name))
            run = harness.run_tapemill([Path(folder)], *flags, *own, cache=cache, statuses=(0, 1))
        found |= {job: from_tables(run.tables, name) for job, name in names.items()}
    return found


def from_tables(tables: Mapping[str, list[dict]], path: str) -> Transcript:
    def spans(table: str, text: str) -> list[Span]:
        rows = [row for row in tables.get(table, ()) if row["path"] == path]
        rows.sort(key=lambda row: (row["channel"], row["segment"], row.get("word_index", 0)))
        return [Span(r["start_time"], r["end_time"], r[text], r["channel"]) for r in rows]

    words, segments = spans("words", "word"), spans("segments", "text")
    texts = {
        channel: " ".join(segment.text for segment in own)
        for channel, own in groupby(segments, lambda segment: segment.channel)
    }
    for row in tables["recordings"]:
        if row["path"] == path:
            facts = row["status"], row["error"], row["language"], row["text"] or ""
            return Transcript(*facts, words, segments, texts)
    return Transcript("absent", "it has no row")


def by_peer(jobs: Sequence[Job], model: str) -> Transcripts:
    """Its reports never change, so they are kept by model, flags and the file's content."""
    store = home() / "benchmarks" / f"faster-whisper-{version('faster-whisper')}-{model}.jsonl"
    store.parent.mkdir(parents=True, exist_ok=True)
    store.touch()
    kept = dict(map(json.loads, store.read_text().splitlines()))
    keys = {
        job: " ".join([hashlib.sha256(job.file.read_bytes()).hexdigest(), *job.flags])
        for job in jobs
    }
    for flags, group in by_flags([job for job in jobs if keys[job] not in kept]).items():
        for job, reports in zip(group, run_peer(group, model, flags), strict=True):
            kept[keys[job]] = reports
            with store.open("a") as lines:
                lines.write(json.dumps([keys[job], reports]) + "\n")
    return {job: from_reports(kept[keys[job]]) for job in jobs}


def run_peer(jobs: Sequence[Job], model: str, flags: tuple[str, ...]) -> list[list[dict]]:
    """For each job one report, or one for each channel, which the peer gets as a file."""
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for number, job in enumerate(jobs):
            copy = Path(folder, f"{number}-{job.file.name}")
            shutil.copy(job.file, copy)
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


def from_reports(reports: Sequence[dict]) -> Transcript:
    """The peer has no status. It is credited with each one that its behaviour implies."""
    words, segments = [], []
    for channel, report in enumerate(reports):
        if "error" in report:
            return Transcript("failed", report["error"])
        words += [Span(start, end, text.strip(), channel) for start, end, text in report["words"]]
        segments += [Span(start, end, "", channel) for start, end in report["segments"]]
    texts = {channel: report["text"] for channel, report in enumerate(reports)}
    text = "".join(texts.values()).strip()
    status = "ok" if text else "no_speech"
    return Transcript(status, None, reports[0]["language"], text, words, segments, texts)
