"""Compares tapemill with faster-whisper on talk, and measures what the second pass costs there."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import harness, transcripts
from benchmarks.speed_parts.bench import Bench, Figures, last_run
from benchmarks.speed_parts.comparison import compare
from benchmarks.speed_parts.longform import warm_peer
from benchmarks.transcripts import INTERVIEW, SPLIT


def interview(bench: Bench) -> Figures:
    """Takes each tool's median of three runs in turn, as a machine drifts within minutes."""
    file = bench.data / INTERVIEW
    rounds = [
        (warm_peer(bench.model, [file]), harness.run_tapemill([file], *bench.warmed()))
        for _ in range(3)
    ]
    print(
        "seconds:",
        *(f"{peer.cost.seconds:.1f} / {ours.cost.seconds:.1f};" for peer, ours in rounds),
    )
    peer, ours = (
        sorted(runs, key=lambda run: run.cost.seconds)[1] for runs in zip(*rounds, strict=True)
    )
    results = {"faster-whisper": peer, "tapemill": ours}
    figures = compare(bench.model, file.parent, results)
    bench.check("interview: 2.7 times as fast", figures["tapemill"]["speed"] >= 2.7)
    return figures | retry_share(bench, "interview", file)


def calls(bench: Bench) -> Figures:
    """Compares the tools on stereo calls. The peer's channels are split before its clock starts."""
    source, folder = bench.data / "calls", bench.scratch / "channels"
    folder.mkdir(exist_ok=True)
    ours = harness.run_tapemill([source], *bench.warmed(), *SPLIT)
    texts = {}
    for call in sorted(source.glob("*.wav")):
        transcript = transcripts.from_tables(ours.tables, call.name)
        for number, file in enumerate(transcripts.split(Path(shutil.copy(call, folder)))):
            shutil.copy(call.with_suffix(f".ch{number}.txt"), file.with_suffix(".txt"))
            texts[file.name] = transcript.channel(number).text
    peer = warm_peer(bench.model, [folder / name for name in texts])
    results = {"faster-whisper": peer, "tapemill": replace(ours, texts=texts)}
    figures = compare(bench.model, folder, results)
    bench.check("calls: 1.8 times as fast", figures["tapemill"]["speed"] >= 1.8)
    return figures | retry_share(bench, "calls", source, *SPLIT)


def run(bench: Bench) -> Figures:
    return {"interview": interview(bench), "calls": calls(bench)}


def retry_share(bench: Bench, name: str, source: Path, *flags: str) -> Figures:
    """Runs without the second pass, then with it on the same cache, which encodes only retries.

    Both runs have one thread, so that the time of a thread that waits is not counted.
    """
    flags = *bench.warmed(), *flags, "--threads", "1", "--until", "postprocess"
    with tempfile.TemporaryDirectory() as cache:
        first, retries = (
            last_run(harness.run_tapemill([source], *flags, "--set", setting, cache=Path(cache)))[
                "encode"
            ]
            for setting in ("decode.second_pass=false", "decode.second_pass=true")
        )
    share = retries["seconds"] / first["seconds"]
    print(f"{name}: {first['computed']} windows and {retries['computed']} retries,", end=" ")
    print(f"which take {share:.1%} of the first pass's encoder time")
    bench.check(f"{name}: retries under 15% of the encoder's time", share < 0.15)
    return {"retry_share": share}
