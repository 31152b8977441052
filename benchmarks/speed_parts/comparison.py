"""Compares whole processes on the same audio."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import ProcessResult
from benchmarks.speed_parts.bench import Figures


def compare(model: str, references: Path, results: Mapping[str, ProcessResult]) -> Figures:
    """Prints and returns each result's figures. Speed is relative to the first result."""
    harness.compare(model, references, results)
    baseline = next(iter(results.values())).cost.seconds
    return {
        name: {
            "seconds": result.cost.seconds,
            "speed": baseline / result.cost.seconds,
            "wer": harness.word_error_rate(references, result.texts),
            "peak_gb": result.cost.peak_gb,
        }
        for name, result in results.items()
    }
