"""Compares tapemill with faster-whisper on talk, and measures what the second pass costs there."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import harness, transcripts
from benchmarks.speed_parts.bench import Bench, Figures, last_run
from benchmarks.speed_parts.comparison import compare
from benchmarks.speed_parts.longform import warm_peer
from benchmarks.transcripts import SPLIT
from tapemill.model.cpu.tiles import TILES, choose_tile


def interviews(bench: Bench) -> Figures:
    folder = bench.data / "interviews"
    figures = on_interviews(bench, bench.model, sorted(folder.glob("*.mp3")), speed=3.0, wer=0)
    return figures | retry_share(bench, "interviews", 0.05, folder)


def turbo(bench: Bench) -> Figures:
    """Compares turbo on the first two interviews."""
    files = sorted(bench.data.glob("interviews/*.mp3"))[:2]
    return on_interviews(bench, "tiny" if bench.quick else "turbo", files, speed=2.5, wer=0.2)


def on_interviews(bench: Bench, model: str, files: list[Path], speed: float, wer: float) -> Figures:
    """On a CPU with more than AVX2, it also times tapemill with that tile."""
    flags = bench.warmed(model)
    results = {
        "faster-whisper": warm_peer(model, *files),
        "tapemill": harness.run_tapemill(files, *flags),
    }
    if TILES["avx2"].runs_here and choose_tile("int8", "auto").name != "avx2":
        harness.warm_up(*(flags := (*flags, "--set", "engine.tile=avx2")))
        results["with avx2"] = harness.run_tapemill(files, *flags)
    figures = compare(model, files[0].parent, results)
    peer, ours = figures["faster-whisper"], figures["tapemill"]
    bench.check(f"interviews, {model}: {speed} times as fast", ours["speed"] >= speed)
    bench.check(f"interviews, {model}: WER at most {wer} over", ours["wer"] <= peer["wer"] + wer)
    return figures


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
    peer = warm_peer(bench.model, *[folder / name for name in texts])
    results = {"faster-whisper": peer, "tapemill": replace(ours, texts=texts)}
    figures = compare(bench.model, folder, results)
    bench.check("calls: 1.8 times as fast", figures["tapemill"]["speed"] >= 1.8)
    bench.check(
        "calls: WER no worse", figures["tapemill"]["wer"] <= figures["faster-whisper"]["wer"]
    )
    return figures | retry_share(bench, "calls", 0.15, source, *SPLIT)


def run(bench: Bench) -> Figures:
    return {"interviews": interviews(bench), "calls": calls(bench)}


def retry_share(bench: Bench, name: str, most: float, source: Path, *flags: str) -> Figures:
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
    bench.check(f"{name}: retries under {most:.0%} of the encoder's time", share < most)
    return {"retry_share": share}
