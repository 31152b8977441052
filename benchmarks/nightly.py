"""How a run scales: with files that are done, with a recording's length, and with short clips."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import harness, large_folder, searching
from tapemill.store.folder import Store

RATE = 16000


def speech(data: Path) -> np.ndarray:
    files = sorted((data / "longform").glob("*.flac"))
    return np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])


def unchanged(given: argparse.Namespace, folder: Path) -> list[bool]:
    """One real result is stored under every name, which spares transcribing them all first."""
    seconds = {}
    for count in (10_000, 100_000):
        archive, out = folder / f"archive{count}", folder / f"out{count}"
        archive.mkdir()
        first = archive / "first.flac"
        first.write_bytes(harness.EXAMPLE.read_bytes())
        command = harness.command([archive], out, folder / "cache", "--model", given.model)
        harness.measure(command)
        with Store(out) as store:
            (stored,) = store.tables.transcripts(["first.flac"]).values()
            rows = []
            for number in range(1, count):
                file = archive / f"{number // 500}/{number}.flac"
                file.parent.mkdir(exist_ok=True)
                file.touch()  # empty, so a run that opened it would fail
                status, path = file.stat(), str(file.relative_to(archive))
                row = replace(
                    stored.recording,
                    path=path,
                    source=str(file),
                    size=0,
                    mtime_ns=status.st_mtime_ns,
                )
                rows.append(replace(stored, recording=row, segments=(), words=(), regions=()))
            store.commit(
                large_folder.records_for(store.catalogue, (each.recording for each in rows)),
                transcripts=rows,
            )
        seconds[count] = harness.measure(command).seconds
        print(f"{count:,} unchanged files: {seconds[count]:.1f} s")
    return [
        harness.check("under 30 s", seconds[100_000] < 30),
        harness.check(
            "ten times the files in twelve times as long", seconds[100_000] <= 12 * seconds[10_000]
        ),
    ]


def long(given: argparse.Namespace, folder: Path) -> list[bool]:
    """The long one is stopped and resumed. Each repeat differs, so no window is reused."""
    samples, peaks, cache = speech(given.data), {}, folder / "cache"
    flags = "--model", given.model, "--language", "en"
    for hours in (1, 10):
        file = folder / f"{hours}.wav"
        with soundfile.SoundFile(file, "w", RATE, 1, "PCM_16") as sound:
            for repeat in range(2 * hours):
                sound.write(
                    (samples[: 1800 * RATE] * (0.9 - (repeat + 2 * hours) / 100)).astype(np.int16)
                )
        limits = [["--max-time", "2m"], []] if hours == 10 else [[]]
        results = [harness.run_tapemill([file], *flags, *limit, cache=cache) for limit in limits]
        peaks[hours] = max(result.cost.peak_gb for result in results)
        encoded = [
            row for result in results for row in result.tables["runs"] if row["stage"] == "encode"
        ]
        counts = [row["computed"] for row in encoded]
        seconds = sum(result.cost.seconds for result in results)
        print(f"{hours} h: {seconds:.0f} s, {peaks[hours]:.2f} GB; windows encoded: {counts}")
    return [
        harness.check("1.25 times the memory", peaks[10] <= 1.25 * peaks[1]),
        harness.check("resumed within the file", 0 < counts[0] == encoded[1]["reused"]),
    ]


def clips(given: argparse.Namespace, folder: Path) -> list[bool]:
    samples, archive = speech(given.data), folder / "archive"
    archive.mkdir()
    for number, start in enumerate(np.linspace(0, len(samples) - 3 * RATE, 2000, dtype=int)):
        soundfile.write(archive / f"{number}.flac", samples[start : start + 3 * RATE], RATE)
    result = harness.run_tapemill([archive], "--model", given.model, "--language", "en")
    stages = {row["stage"]: row["seconds"] for row in result.tables["runs"]}
    model = sum(stages[stage] for stage in ("encode", "language", "decode", "align"))
    print(f"2,000 clips of 3 s: {result.cost.seconds:.0f} s, {model:.0f} s in the model")
    print(", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages.items()))
    return [
        harness.check("under 15% more than the model's time", result.cost.seconds < 1.15 * model)
    ]


def large(given: argparse.Namespace, folder: Path) -> list[bool]:
    """The rule comes first, so that only tables are written."""
    made = large_folder.LargeFolder(folder, speech(given.data), given.model)
    return [large_folder.new_rule(made, given), large_folder.new_format(made)]


def search(given: argparse.Namespace, folder: Path) -> list[bool]:
    made = large_folder.LargeFolder(folder, speech(given.data), given.model)
    return [searching.of_copies(made.out), searching.of_varied_words(made.out)]


def main() -> None:
    parts = {part.__name__: part for part in (unchanged, long, clips, large, search)}
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--max-time", default="24h", help="for the new rule in the large folder")
    parser.set_defaults(model="tiny")  # the smallest model shows the overheads most
    given, met = parser.parse_args(), []
    harness.warm_up("--model", given.model)
    print(f"{given.model} on {harness.describe_machine()}")
    for name in [given.only] if given.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            met += parts[name](given, Path(folder))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
