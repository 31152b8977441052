"""Encoder features repeat a row where one frame stands for several. This finds those repeats."""

import numpy as np

from tapemill.model.whisper.engine import Features, Integers


def distinct_rows(features: Features) -> tuple[Features, Integers]:
    """Drops rows that repeat the one before. Returns the rest, and how often each of them came."""
    bits = np.ascontiguousarray(features).view(np.uint64)
    firsts = np.flatnonzero(np.append(True, (bits[1:] != bits[:-1]).any(axis=1)))
    return features[firsts], np.diff(firsts, append=len(features))
