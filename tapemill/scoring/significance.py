"""Estimates how far a difference in WER could be chance, by a paired bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tapemill.scoring.errors import Comparison

STRETCH_WORDS = 50
_ENOUGH_RECORDINGS = 10
_FEWEST_UNITS = 5
_SAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    """The 95% confidence interval of one WER less another."""

    low: float
    high: float
    resampled: Literal["recordings", "stretches"]


def difference_interval(
    first: Sequence[Comparison], second: Sequence[Comparison]
) -> Interval | None:
    """Returns the interval of the second's WER less the first's, or None for too little text.

    Errors in one recording go together, so whole recordings are resampled where there are enough.
    """
    whole = sum(bool(each.reference) for each in first) >= _ENOUGH_RECORDINGS
    gains, words = [], []
    for one, other in zip(first, second, strict=True):
        size = max(len(one.reference), 1) if whole else STRETCH_WORDS
        gains += (other.errors_by_stretch(size) - one.errors_by_stretch(size)).tolist()
        starts = range(0, max(len(one.reference), 1), size)
        words += [min(size, len(one.reference) - start) for start in starts]
    if np.count_nonzero(words) < _FEWEST_UNITS:
        return None
    units, random = np.array([gains, words]), np.random.default_rng(0)
    draws = (random.integers(len(words), size=len(words)) for _ in range(_SAMPLES))
    errors, totals = np.array([units[:, drawn].sum(axis=1) for drawn in draws]).T
    low, high = np.quantile(errors / np.maximum(totals, 1), [0.025, 0.975]).tolist()
    return Interval(low, high, "recordings" if whole else "stretches")
