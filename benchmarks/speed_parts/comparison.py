"""Whole processes on the same audio, side by side."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import Result
from benchmarks.speed_parts.bench import Figures


def compare(model: str, truths: Path, results: Mapping[str, Result]) -> Figures:
    """Prints and gives each one's figures. Speed is against the first."""
    harness.compare(model, truths, results)
    baseline = next(iter(results.values())).cost.seconds
    return {
        name: {
            "seconds": result.cost.seconds,
            "speed": baseline / result.cost.seconds,
            "wer": harness.word_error_rate(truths, result.texts),
            "peak_gb": result.cost.peak_gb,
        }
        for name, result in results.items()
    }
