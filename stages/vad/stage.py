"""Stage 2. From a recording's samples: its regions of sound."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.configs.settings import VadSettings
from tapemill.model.loudness import (
    FRAME,
    Energies,
    Levels,
    decibels,
    frame_energies,
    moving_mean,
    runs,
)
from tapemill.model.shapes import HOP, SAMPLE_RATE
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import stage as audio
from tapemill.stages.vad import silero
from tapemill.stages.vad.padding import pad_and_join
from tapemill.types import Recording, Span

VERSION = 2
FRAMES_A_SECOND = SAMPLE_RATE // HOP

# The threshold stays between these, in dB below full scale. Under the first there is only the
# noise of 16 bits; over the second, even a steady sound may hide speech.
_QUIETEST_DB, _LOUDEST_DB = -85.0, -42.0
_FLOOR_SECONDS = 5  # on each side of a frame, where its noise floor is looked for
_SMOOTHING, _PIECE = 7, 10  # frames
_RANGE_DB = 48  # under the loudest sound within 20 s; anything fainter is the line, not a voice


@dataclass(frozen=True)
class Sound:
    regions: tuple[Span, ...]


def key(context: RunContext, recording: Recording) -> str:
    chosen = context.settings.vad
    method = chosen.affecting_rows(), chosen.method == "silero" and silero.identity(chosen)
    return owned(recording.content_hash, "vad", VERSION, audio.key(context, recording), method)


def run(context: RunContext, recordings: Sequence[Recording]) -> None:
    audio.for_each_channel(context, recordings, load)


def load(context: RunContext, recording: Recording) -> Sound:
    if found := context.cache.read("vad", key(context, recording), Sound):
        return found
    length = audio.info(context, recording).samples
    if context.settings.vad.method == "none":
        sound = Sound(((0, length),))
    elif context.settings.vad.method == "silero":
        sound = Sound(
            silero.find_regions(audio.blocks(context, recording), length, context.settings.vad)
        )
    else:
        energies = frame_energies(audio.blocks(context, recording))
        sound = Sound(find_regions(energies, length, context.settings.vad))
    sound = Sound(_clipped(sound.regions, context.settings.vad.clips, length))
    context.cache.write("vad", key(context, recording), sound)
    context.stats.computed("vad", recording.path)
    return sound


def _clipped(regions: tuple[Span, ...], clips: Sequence[float], length: int) -> tuple[Span, ...]:
    edges = [*(round(time * SAMPLE_RATE) for time in clips or [0]), length]
    shared = (
        (max(start, first), min(end, last))
        for first, last in zip(edges[::2], edges[1::2], strict=False)
        for start, end in regions
    )
    return tuple((start, end) for start, end in shared if start < end)


def _stands_out(level: Levels, margin: float) -> NDArray[np.bool_]:
    """A line's steady hiss is over the floor wherever a noise gate has dipped under it.

    So faint sound must also rise above what is usual around it, and not be lost beside the rest.
    """
    pieces = np.pad(level, (0, -len(level) % _PIECE), mode="edge").reshape(-1, _PIECE)
    peaks, means = pieces.max(axis=1), pieces.mean(axis=1)
    usual = np.sort(_around(means, 15), axis=1)[:, 6]  # the lowest fifth of 3 s
    rising = _around(peaks, 1).max(axis=1) > usual + margin / 2
    audible = peaks > _around(peaks, 200).max(axis=1) - _RANGE_DB
    return np.repeat(rising & audible, _PIECE)[: len(level)]


def _around(values: Levels, reach: int) -> Levels:
    """[value, its neighbours]"""
    return sliding_window_view(np.pad(values, reach, mode="edge"), 2 * reach + 1)


def find_regions(energies: Energies, length: int, settings: VadSettings) -> tuple[Span, ...]:
    """Where the level is above the noise floor around it, padded, and joined over short gaps."""
    if not len(energies):
        return ()
    level = decibels(moving_mean(energies, _SMOOTHING))
    lowest = np.minimum.reduceat(level, np.arange(0, len(level), FRAMES_A_SECOND))  # by the second
    threshold = np.clip(
        _around(lowest, _FLOOR_SECONDS).min(axis=1) + settings.margin_db, _QUIETEST_DB, _LOUDEST_DB
    )
    loud = level > np.repeat(threshold, FRAMES_A_SECOND)[: len(level)]
    loud &= (level > _LOUDEST_DB) | _stands_out(level, settings.margin_db)

    padding = round(settings.padding * FRAMES_A_SECOND) * HOP
    marked = ((first * HOP, (last - 1) * HOP + FRAME) for first, last in runs(loud))
    return pad_and_join(marked, padding, settings.min_silence * SAMPLE_RATE, length, FRAME)
