"""What the parts share: their options, the runs that several need, and a run's measurements."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import soundfile

from benchmarks import harness
from benchmarks.harness import ProcessResult
from benchmarks.transcripts import ENGLISH

Figures = dict[str, Any]  # as JSON holds them
RATE = 16000


@dataclass
class Bench:
    data: Path
    model: str
    scratch: Path
    quick: bool
    verbose: bool
    whisper_cpp: Path | None
    missed: list[str] = field(default_factory=list)
    _warm: set[str] = field(default_factory=set)
    _cold: ProcessResult | None = None

    @property
    def longform(self) -> Path:
        return self.data / "longform"

    @property
    def recordings(self) -> list[Path]:
        return sorted(self.longform.glob("*.flac"))

    @property
    def three_minutes(self) -> list[Path]:
        return self.recordings[1:3] or self.recordings

    def check(self, target: str, met: bool) -> None:
        if not harness.check(target, met):
            self.missed.append(target)

    def warmed(self, model: str | None = None) -> tuple[str, ...]:
        """Returns the flags for a model, after running it once if it has not run yet."""
        model = model or self.model
        flags = "--model", model, *ENGLISH
        if model not in self._warm:
            harness.warm_up(*flags)
            self._warm.add(model)
        return flags

    def cold(self) -> ProcessResult:
        """Returns the main model's run on longform with an empty cache, which all parts share."""
        self._cold = self._cold or self.rerun()
        return self._cold

    def rerun(self, *flags: object) -> ProcessResult:
        """Runs tapemill on longform with the cold run's cache and output folder."""
        cache, out = self.scratch / "cache", self.scratch / "out"
        return harness.run_tapemill([self.longform], *self.warmed(), *flags, cache=cache, out=out)


def last_run(result: ProcessResult) -> dict[str, dict]:
    """Returns the latest run's rows of the `runs` table, by stage."""
    rows = result.tables["runs"]
    latest = max(rows, key=lambda row: row["started_at"])["run_id"]
    return {row["stage"]: row for row in rows if row["run_id"] == latest}


def working_seconds(result: ProcessResult) -> float:
    """Returns the total time of the stages, which excludes start-up."""
    return sum(row["seconds"] for row in last_run(result).values())


def digest(result: ProcessResult) -> str:
    """Returns the SHA-256 of the segments and words as canonical JSON, without `result_key`."""
    tables = {
        name: sorted(
            ({k: v for k, v in row.items() if k != "result_key"} for row in result.tables[name]),
            key=lambda row: (row["path"], row["channel"], row["segment"], row.get("word_index")),
        )
        for name in ("segments", "words")
    }
    text = json.dumps(tables, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def quick_data(data: Path, folder: Path) -> Path:
    """Builds a small copy of the data folder, with one short clip and one call."""
    for name in ("longform", "clips", "calls", "interviews"):
        (folder / name).mkdir(parents=True)
    soundfile.write(
        folder / "longform/jfk.flac", harness.read_samples(data / "clips/jfk.flac"), RATE
    )
    shutil.copy(data / "clips/jfk.txt", folder / "longform")
    shutil.copy(data / "clips/jfk.flac", folder / "clips")
    soundfile.write(
        folder / "interviews/jfk.mp3", harness.read_samples(data / "clips/jfk.flac"), RATE
    )
    shutil.copy(data / "clips/jfk.txt", folder / "interviews")
    call = min((data / "calls").glob("*.wav"), key=lambda file: file.stat().st_size)
    for file in call.parent.glob(f"{call.stem}.*"):
        shutil.copy(file, folder / "calls")
    return folder
