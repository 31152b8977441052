"""Finds where a sequence of tokens or words repeats itself."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tapemill.model.loudness import runs


@dataclass(frozen=True)
class Repeat:
    """Copies of one unit, side by side. The last may be incomplete."""

    start: int
    end: int
    period: int  # the length of the unit

    @property
    def copies(self) -> int:
        return (self.end - self.start) // self.period


def find_repeats(sequence: Sequence[Hashable], copies: int) -> list[Repeat]:
    """Returns the stretches with at least so many copies, longest first and none overlapping."""
    numbers: dict[Hashable, int] = {}
    values = np.array([numbers.setdefault(each, len(numbers)) for each in sequence])
    found = [
        Repeat(first, last + period, period)
        for period in range(1, len(values) // copies + 1)
        if (same := values[period:] == values[:-period]).sum() >= (copies - 1) * period
        for first, last in runs(same)
        if last - first >= (copies - 1) * period
    ]
    apart: list[Repeat] = []
    for repeat in sorted(found, key=lambda each: (each.start - each.end, each.period)):
        if all(repeat.end <= other.start or other.end <= repeat.start for other in apart):
            apart.append(repeat)
    return apart


def repeated_share(text: str, length: int) -> float:
    """Returns the share of the text's stretches of this length that have occurred before."""
    stretches = [text[start : start + length] for start in range(len(text) - length + 1)]
    return 1 - len(set(stretches)) / len(stretches) if stretches else 0
