"""Measures loudness every 10 ms, and finds the pauses in it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tapemill.types import HOP

FRAME = 2 * HOP  # the samples that one energy is measured over

Energies = NDArray[np.float32]
Levels = NDArray[np.float32]  # in dB below full scale

_SHORTEST_PAUSE = 10  # hops; a consonant's closure is shorter
_DYNAMIC_RANGE = 60  # dB; anything further below the loud parts counts as digital silence


def frame_energies(blocks: Iterable[NDArray[np.float32]]) -> Energies:
    """Returns the energy of each whole frame. It is the variance, so a DC offset adds nothing."""
    energies, pending = [np.zeros(0, np.float32)], np.zeros(0)
    for block in blocks:
        pending = np.concatenate([pending, block])
        hops = pending[: len(pending) // HOP * HOP].reshape(-1, HOP)
        sums, squares = hops.sum(axis=1), (hops * hops).sum(axis=1)
        mean, power = (sums[1:] + sums[:-1]) / FRAME, (squares[1:] + squares[:-1]) / FRAME
        energies.append(np.maximum(power - mean * mean, 0).astype(np.float32))
        pending = pending[len(mean) * HOP :]
    return np.concatenate(energies)


def decibels(energies: Energies) -> Levels:
    return np.asarray(10 * np.log10(energies + 1e-12), np.float32)


def energies_of(levels: Levels) -> Energies:
    return np.asarray(10 ** (levels / 10), np.float32)


def speech_levels(samples: NDArray[np.float32]) -> Levels:
    """Returns a level in dB for each hop, centred on the hop's start.

    It averages the plain level with a pre-emphasised one, or an `s` would look like a pause.
    """
    padded = np.pad(samples, (HOP, HOP), mode="edge")
    treble = np.concatenate([padded[:1] * 0, padded[1:] - np.float32(0.95) * padded[:-1]])
    return (decibels(frame_energies([padded])) + decibels(frame_energies([treble]))) / 2


def moving_mean(values: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    padded = np.pad(values, (width // 2, (width - 1) // 2), mode="edge")
    return np.asarray(np.convolve(padded, np.full(width, 1 / width), "valid"), np.float32)


def runs(marked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Returns the start and the exclusive end of each run of True values."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    return [(first, last) for first, last in edges.tolist()]


def noise_floor_and_peak(levels: Levels) -> tuple[float, float]:
    """Returns the noise floor and the level of the loud parts, in dB."""
    ordered = np.sort(levels)
    top = float(ordered[-min(len(ordered) // 10, 30) - 1])
    return max(float(ordered[len(ordered) // 30]), top - _DYNAMIC_RANGE), top


def pauses(levels: Levels) -> list[tuple[int, int]]:
    """Returns the start and the end of each pause, in hops.

    The threshold follows the loudest level in the surrounding 3 s, so that a quiet speaker's words
    do not count as a pause.
    """
    smooth = moving_mean(levels, 3)
    floor, top = noise_floor_and_peak(smooth)
    peaks = np.pad(np.maximum.reduceat(smooth, np.arange(0, len(smooth), 100)), 1, mode="edge")
    near = np.maximum(np.maximum(peaks[:-2], peaks[2:]), peaks[1:-1])
    rise = np.repeat(np.maximum(near - floor, (top - floor) / 3), 100)[: len(smooth)]
    return [
        (first, last)
        for first, last in runs(smooth < floor + rise / 4)
        if last - first >= _SHORTEST_PAUSE or first == 0 or last == len(smooth)
    ]
