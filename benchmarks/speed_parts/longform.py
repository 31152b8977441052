"""Compares tapemill with faster-whisper: whole processes, English given, word times on."""

import functools
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import ProcessResult
from benchmarks.speed_parts.bench import Bench, Figures, last_run, working_seconds
from benchmarks.speed_parts.comparison import compare
from benchmarks.transcripts import ENGLISH


def main_model(bench: Bench) -> Figures:
    figures = on_longform(bench, bench.model, bench.cold(), target=3.0)
    peer, ours = figures["faster-whisper"], figures["tapemill"]
    bench.check(f"{bench.model}: WER no worse", ours["wer"] <= peer["wer"])
    bench.check(f"{bench.model}: less memory", ours["peak_gb"] < peer["peak_gb"])
    return {"models": {bench.model: figures}}


def smaller_models(bench: Bench) -> Figures:
    models = {}
    for model in ["tiny"] if bench.quick else ["tiny", "base"]:
        ours = harness.run_tapemill([bench.longform], *bench.warmed(model))
        models[model] = on_longform(bench, model, ours, target=1.5)
    return {"models": models}


def turbo(bench: Bench) -> Figures:
    """Compares turbo, with its real weights, on seven and a half minutes of audio."""
    model, files = "tiny" if bench.quick else "turbo", bench.recordings[1:5] or bench.recordings
    ours = harness.run_tapemill(files, *bench.warmed(model))
    results = {"faster-whisper": warm_peer(model, *files), "tapemill": ours}
    figures = compare(model, bench.longform, results)
    peer, own = figures["faster-whisper"], figures["tapemill"]
    bench.check(f"{model}: 2.2 times as fast", own["speed"] >= 2.2)
    bench.check(f"{model}: WER within 0.2 points", own["wer"] <= peer["wer"] + 0.2)
    return figures


def on_longform(bench: Bench, model: str, ours: ProcessResult, target: float) -> Figures:
    peer = warm_peer(model, *bench.recordings)
    figures = compare(model, bench.longform, {"faster-whisper": peer, "tapemill": ours})
    seconds = {stage: row["seconds"] for stage, row in last_run(ours).items()}
    seconds["start-up"] = ours.cost.seconds - working_seconds(ours)
    shares = {stage: each / ours.cost.seconds for stage, each in seconds.items()}
    print("share of the time:", ", ".join(f"{stage} {each:.1%}" for stage, each in shares.items()))
    bench.check(f"{model}: {target} times as fast", figures["tapemill"]["speed"] >= target)
    return {**figures, "shares": shares}


@functools.cache
def warm_peer(model: str, *files: Path) -> ProcessResult:
    """Times faster-whisper after a first run has read its files from disk, as for tapemill.

    Parts that have the same workload share one timing.
    """
    harness.run_faster_whisper(model, [harness.EXAMPLE], *ENGLISH)
    return harness.run_faster_whisper(model, files, *ENGLISH)
