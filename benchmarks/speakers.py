"""Measures diarization: its errors by pyannote.metrics, its count of speakers, and its cost."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

from benchmarks import conversations, harness, turns
from benchmarks.transcripts import ENGLISH, INTERVIEW
from tapemill.archive.run import run_archive
from tapemill.configs.loading import load_settings
from tapemill.configs.options import Options
from tapemill.runtime.context import RunContext
from tapemill.stages.pipeline import graph

COLLAR = 0.5  # pyannote's is the whole width, so this is 0.25 s on each side
ASSEMBLED = {3: 600, 5: 3600, 10: 1200}  # seconds, by the number of readers


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.data, self.model, self.scratch = args.data, args.model, scratch
        self.embedding = str(args.embedding_model or args.data / "models/campplus.onnx")
        self.cache = args.cache or scratch / "cache"

    def diarize(self, files: Sequence[Path], *flags: object, **options) -> harness.ProcessResult:
        given = "--diarize", "--set", f"speakers.embedding_model={self.embedding}", *ENGLISH
        return harness.run_tapemill(files, *given, *flags, **{"cache": self.cache} | options)

    def score(self, files: Sequence[Path], *flags: object) -> tuple[float, int]:
        """Returns the DER over all the files in percent, and how many got the right count."""
        result = self.diarize(files, "--model", "tiny", *flags)
        lengths = {row["path"]: row["duration"] for row in result.tables["recordings"]}
        metric, exact = DiarizationErrorRate(collar=COLLAR, skip_overlap=False), 0
        for file in files:
            (truth,), found = load_rttm(file.with_suffix(".rttm")).values(), Annotation()
            for number, row in enumerate(result.tables["turns"]):
                if row["path"] == file.name:
                    found[Segment(row["start_time"], row["end_time"]), number] = row["speaker"]
            parts = metric(
                truth, found, uem=Timeline([Segment(0, lengths[file.name])]), detailed=True
            )
            shares = (
                f"{name} {parts[name] / parts['total']:.1%}"
                for name in ("missed detection", "false alarm", "confusion")
            )
            counts = len(found.labels()), len(truth.labels())
            print(f"{file.name}: {counts[0]} of {counts[1]} speakers", *shares, sep="; ")
            exact += counts[0] == counts[1]
        return 100 * abs(metric), exact


def recorded(bench: Bench) -> Iterator[bool]:
    files = [file.with_suffix(".flac") for file in sorted(bench.data.glob("speakers/*.rttm"))]
    errors, exact = bench.score(files)
    yield harness.check(f"DER, count unknown: {errors:.1f}%, at most 11", errors <= 11)
    told, _ = bench.score([file for file in files if "hvb" in file.name], "--speakers", 2)
    yield harness.check(f"DER on the calls, told two: {told:.1f}%, at most 7", told <= 7)

    file = bench.data / INTERVIEW
    tables = bench.diarize([file], "--model", bench.model).tables
    said = [
        w for w in turns.said_words(file.with_suffix(".turns.tsv"), tables["words"]) if w.written
    ]
    wrong, matched = sum(not word.has_right_speaker for word in said), len(said)
    label = f"the interview's words with the wrong speaker: {wrong} of {matched}"
    yield harness.check(f"{label}, {wrong / matched:.2%}, at most 1.5", wrong <= 0.015 * matched)
    exact += len({row["speaker"] for row in tables["turns"]}) == 2
    label = f"the exact count: {exact} of {len(files) + 1} files, at least 70%"
    yield harness.check(label, exact >= 0.7 * (len(files) + 1))


def short_answers(bench: Bench) -> Iterator[bool]:
    files, short = sorted(bench.data.glob("interviews/*.mp3")), list[turns.SaidWord]()
    words = bench.diarize(files, "--model", bench.model, "--speakers", 2).tables["words"]
    for file in files:
        own = [word for word in words if word["path"] == file.name]
        said = turns.said_words(file.with_suffix(".turns.tsv"), own)
        short += (word for word in said if word.in_short_turn)
    right = sum(word.is_same and word.has_right_speaker for word in short)
    label = f"words of short turns, written and with the right speaker: {right} of {len(short)}"
    yield harness.check(f"{label}, at least 90%", right >= 0.9 * len(short))


def conversation_of(bench: Bench, count: int, seconds: float) -> Path:
    readers = np.random.default_rng(count).permutation(sorted(bench.data.glob("longform/*.flac")))
    file = bench.scratch / f"{count}-readers-{seconds}s.flac"
    conversations.assemble(readers[:count], seconds, file, seed=count)
    return file


def assembled(bench: Bench) -> Iterator[bool]:
    errors, exact = bench.score([conversation_of(bench, *each) for each in ASSEMBLED.items()])
    yield harness.check(f"DER on assembled readers: {errors:.1f}%, at most 5", errors <= 5)
    print(f"the exact count: {exact} of {len(ASSEMBLED)}")


def cost(bench: Bench) -> Iterator[bool]:
    """Times both stages in this process, loading the models included, once the audio is decoded."""
    folder = bench.scratch / "cost"
    given = {"speakers.embedding_model": bench.embedding}
    settings = load_settings(settings=given, diarize=True, cache=folder / "cache")
    for until in ("audio", "speakers"):
        cpu, wall = time.process_time(), time.perf_counter()
        with RunContext.create(graph(), settings, until_stage=until) as context:
            context.check(settings)
            inputs = [str(bench.data.resolve() / "speakers")]
            summary = run_archive(context, inputs, folder / "out", Options())
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(f"{summary.audio_seconds:.0f} s of audio in {wall:.1f} s, on {cpu / wall:.1f} cores")
    share = cpu / summary.audio_seconds
    yield harness.check(
        f"CPU seconds for a second of audio: {share:.3f}, at most 0.05", share <= 0.05
    )


def memory(bench: Bench) -> Iterator[bool]:
    hour, ten = (
        bench.diarize([conversation_of(bench, 5, seconds)], "--until", "speakers", cache=None).cost
        for seconds in (3600, 36_000)
    )
    label = f"peak GB for one hour and for ten: {hour.peak_gb:.2f} and {ten.peak_gb:.2f}"
    yield harness.check(f"{label}, within 15%", ten.peak_gb <= 1.15 * hour.peak_gb)


PARTS = {part.__name__: part for part in (recorded, short_answers, assembled, cost, memory)}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--embedding-model", type=Path, help="default: DATA/models/campplus.onnx")
    parser.add_argument("--cache", type=Path, help="the stage cache; by default an empty one")
    args = parser.parse_args()
    print(harness.describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        met = [each for name in args.only for each in PARTS[name](Bench(args, Path(scratch)))]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
