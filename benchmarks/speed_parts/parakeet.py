"""Compares Parakeet with faster-whisper's small, and with the same model in transformers."""

from benchmarks import harness
from benchmarks.speed_parts.bench import Bench, Figures
from benchmarks.speed_parts.comparison import compare
from benchmarks.speed_parts.longform import warm_peer
from tapemill.model.hub import PARAKEET
from tapemill.threads import available_cores


def run(bench: Bench) -> Figures:
    flags, figures = bench.warmed("parakeet"), {}
    for name, pattern in ("longform", "*.flac"), ("interviews", "*.mp3"):
        files = sorted((bench.data / name).glob(pattern))
        results = {"faster-whisper": warm_peer(bench.model, *files)}
        if name == "longform":
            threads = "--threads", available_cores()
            results["transformers"] = harness.run_peer("transformers", PARAKEET, files, *threads)
        results["tapemill"] = harness.run_tapemill(files, *flags)
        figures[name] = found = compare("parakeet", bench.data / name, results)
        ours, peer = found["tapemill"], found["faster-whisper"]
        for other in results.keys() - {"tapemill"}:
            bench.check(f"{name}: 3 times {other}", found[other]["seconds"] >= 3 * ours["seconds"])
        most = 2.4 if name == "longform" else 0.85 * peer["wer"]
        bench.check(f"{name}: WER at most {most:.2f}", ours["wer"] <= most)
        bench.check(f"{name}: at most 2 GB", ours["peak_gb"] <= 2)
    return figures
