"""Runs tapemill and its peers as whole processes, and scores what they wrote."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import soundfile
import soxr

from tapemill.configs.folders import home
from tapemill.model.cpu.tiles import choose_tile
from tapemill.model.hub import REPOSITORIES
from tapemill.scoring import errors
from tapemill.threads import available_cores
from tapemill.types import SAMPLE_RATE

PEERS = Path(__file__).with_name("peers")
EXAMPLE = Path(__file__).parent.parent / "examples/archive/orchard/apples.flac"

# Without these, page faults cost faster-whisper a quarter more time. tapemill runs without them.
PEER_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # resident, of the process and all its descendants together


@dataclass(frozen=True)
class ProcessResult:
    cost: Cost
    texts: Mapping[str, str]  # by file name
    tables: Mapping[str, list[dict]]  # tapemill's only
    reports: Mapping[str, dict] = field(default_factory=dict)  # a peer's only, by file name


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("TAPEMILL_TEST_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data)
    parser.add_argument("--model", default="small")
    return parser


def describe_machine() -> str:
    """Names the tile, as a virtual machine may misreport its CPU's model."""
    return f"{available_cores()} cores with {choose_tile('int8', 'auto').name}"


def measure(
    command: Sequence[object],
    environment: Mapping[str, str] | None = None,
    statuses: Sequence[int] = (0,),
) -> Cost:
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        words = [str(word) for word in command]
        process = psutil.Popen(
            words, stdout=log, stderr=log, env={**os.environ, **(environment or {})}
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.2)
        if process.returncode not in statuses:
            log.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{log.read()}")
    return Cost(time.perf_counter() - started, peak / 1e9)


def command(inputs: Sequence[Path], out: Path, cache: Path, *flags: object) -> list[object]:
    return [sys.executable, "-m", "tapemill", "run", *inputs, "-o", out, "--cache", cache, *flags]


def run_tapemill(
    inputs: Sequence[Path],
    *flags: object,
    cache: Path | None = None,
    out: Path | None = None,
    statuses: Sequence[int] = (0,),
    environment: Mapping[str, str] | None = None,
) -> ProcessResult:
    """Runs tapemill, with a new output folder and an empty stage cache unless they are given."""
    with tempfile.TemporaryDirectory() as folder:
        out, cache = out or Path(folder, "out"), cache or Path(folder, "cache")
        return read_result(measure(command(inputs, out, cache, *flags), environment, statuses), out)


def read_result(cost: Cost, out: Path) -> ProcessResult:
    tables = {t.name: pq.read_table(t).to_pylist() for t in out.glob("[a-z]*")}
    return ProcessResult(cost, {row["path"]: row["text"] for row in tables["recordings"]}, tables)


def warm_up(*flags: object) -> None:
    """Runs tapemill once, so that later timings leave out downloading, compiling and packing."""
    run_tapemill([EXAMPLE], *flags)


def converted(model: str) -> Path:
    """Returns a folder with the model in CTranslate2's format, converting it on first use."""
    folder = home() / "benchmarks" / f"ct2-{model}"
    if not (folder / "tokenizer.json").exists():
        converter = Path(sys.executable).with_name("ct2-transformers-converter")
        options = ["--force", "--quantization", "int8", "--copy_files", "tokenizer.json"]
        options += ["preprocessor_config.json"]  # it has the number of mel bands
        source = ["--model", REPOSITORIES[model], "--output_dir", folder]
        subprocess.run([converter, *source, *options], check=True)
    return folder


def run_peer(
    peer: str,
    model: object,
    files: Sequence[Path],
    *flags: object,
    environment: Mapping[str, str] | None = None,
) -> ProcessResult:
    with tempfile.NamedTemporaryFile(suffix=".json") as result:
        script = [sys.executable, PEERS / f"run_{peer}.py", model, result.name]
        cost = measure([*script, *files, *flags], environment)
        found = json.loads(Path(result.name).read_bytes())
    return ProcessResult(cost, {name: each["text"] for name, each in found.items()}, {}, found)


def run_faster_whisper(model: str, files: Sequence[Path], *flags: object) -> ProcessResult:
    flags = (*flags, "--threads", available_cores())
    return run_peer("faster_whisper", converted(model), files, *flags, environment=PEER_MALLOC)


def read_samples(file: Path) -> np.ndarray:
    """Returns the file's first channel, at 16 kHz."""
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], rate, SAMPLE_RATE)


def word_error_rate(folder: Path, texts: Mapping[str, str]) -> float:
    """Returns the WER in percent over all the recordings, against the `.txt` beside each."""
    truths = ((folder / name).with_suffix(".txt").read_text() for name in texts)
    return 100 * errors.word_error_rate(map(errors.compare, truths, texts.values()))


def check(target: str, met: bool) -> bool:
    print(f"{'met' if met else 'MISSED'}: {target}")
    return met


def compare(model: str, folder: Path, results: Mapping[str, ProcessResult]) -> None:
    """Prints a table of the results. Speed is relative to the first of them."""
    print(f"{model} on {describe_machine()}")
    print(f"{'':<16}{'seconds':>9}{'speed':>7}{'WER %':>7}{'peak GB':>9}")
    for name, result in results.items():
        cost, wer = result.cost, word_error_rate(folder, result.texts)
        speed = next(iter(results.values())).cost.seconds / cost.seconds
        stages = ", ".join(
            f"{row['stage']} {row['seconds']:.1f}" for row in result.tables.get("runs", ())
        )
        print(f"{name:<16}{cost.seconds:>9.1f}{speed:>7.2f}{wer:>7.2f}{cost.peak_gb:>9.2f}", stages)
