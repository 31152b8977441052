"""Finds regions of sound by their level above the noise floor."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.configs.settings import VadSettings
from tapemill.model.loudness import (
    FRAME,
    Energies,
    Levels,
    decibels,
    moving_mean,
    runs,
)
from tapemill.stages.vad.padding import pad_and_join
from tapemill.types import HOP, SAMPLE_RATE, Span

FRAMES_A_SECOND = SAMPLE_RATE // HOP

# The threshold stays between these, in dB below full scale. Under the first there is only the
# noise of 16 bits; over the second, even a steady sound may hide speech.
_QUIETEST_DB, _LOUDEST_DB = -85.0, -42.0
_FLOOR_SECONDS = 5  # on each side of a frame, where its noise floor is looked for
_SMOOTHING, _PIECE = 7, 10  # frames
_RANGE_DB = 48  # under the loudest sound within 20 s; anything fainter is the line, not a voice


def _stands_out(level: Levels, margin: float) -> NDArray[np.bool_]:
    """Marks the frames that rise above the usual level around them, and are not far too faint.

    The floor alone would not do: a line's steady hiss is above it wherever a noise gate has dipped.
    """
    pieces = np.pad(level, (0, -len(level) % _PIECE), mode="edge").reshape(-1, _PIECE)
    peaks, means = pieces.max(axis=1), pieces.mean(axis=1)
    usual = np.sort(_around(means, 15), axis=1)[:, 6]  # the lowest fifth of 3 s
    rising = _around(peaks, 1).max(axis=1) > usual + margin / 2
    audible = peaks > _around(peaks, 200).max(axis=1) - _RANGE_DB
    return np.repeat(rising & audible, _PIECE)[: len(level)]


def _around(values: Levels, reach: int) -> Levels:
    """Returns a row for each value, with `reach` neighbours on each side."""
    return sliding_window_view(np.pad(values, reach, mode="edge"), 2 * reach + 1)


def mark_sound(level: Levels, margin: float) -> NDArray[np.bool_]:
    """Marks the frames that are `margin` dB above the local noise floor."""
    lowest = np.minimum.reduceat(level, np.arange(0, len(level), FRAMES_A_SECOND))  # by the second
    floor = _around(lowest, _FLOOR_SECONDS).min(axis=1)
    threshold = np.clip(floor + margin, _QUIETEST_DB, _LOUDEST_DB)
    loud: NDArray[np.bool_] = level > np.repeat(threshold, FRAMES_A_SECOND)[: len(level)]
    return loud & ((level > _LOUDEST_DB) | _stands_out(level, margin))


def smooth_level(energies: Energies) -> Levels:
    return decibels(moving_mean(energies, _SMOOTHING))


def regions_of(marked: NDArray[np.bool_], length: int, settings: VadSettings) -> tuple[Span, ...]:
    """Returns the marked frames as regions, padded and joined over short gaps."""
    padding, min_silence = settings.spacing
    spans = ((first * HOP, (last - 1) * HOP + FRAME) for first, last in runs(marked))
    margin = round(padding * FRAMES_A_SECOND) * HOP
    return pad_and_join(spans, margin, min_silence * SAMPLE_RATE, length, FRAME)


def find_regions(energies: Energies, length: int, settings: VadSettings) -> tuple[Span, ...]:
    """Returns where the level is above the local noise floor."""
    if not len(energies):
        return ()
    return regions_of(mark_sound(smooth_level(energies), settings.margin_db), length, settings)
