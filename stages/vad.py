"""Stage 2. From a recording's samples: its regions of sound."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.configs.settings import Vad
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.stages import audio
from tapemill.stages.cache import owned
from tapemill.stages.job import Job
from tapemill.stages.nouns import Recording, Span

VERSION = 1
HOP = 160  # samples from one frame's start to the next
FRAME = 2 * HOP
FRAMES_A_SECOND = SAMPLE_RATE // HOP

# The threshold stays between these, in dB below full scale. Under the first there is only the
# noise of 16 bits; over the second, even a steady sound may hide speech.
_QUIETEST_DB, _LOUDEST_DB = -85.0, -42.0
_FLOOR_SECONDS = 5  # on each side of a frame, where its noise floor is looked for
_SMOOTHING = 7  # frames

Energies = NDArray[np.float32]


@dataclass(frozen=True)
class Sound:
    regions: tuple[Span, ...]


def key(job: Job, recording: Recording) -> str:
    return owned(
        recording.content_hash,
        "vad",
        VERSION,
        audio.key(job, recording),
        job.settings.vad.affecting_rows(),
    )


def run(job: Job, recordings: Sequence[Recording]) -> None:
    for recording in recordings:
        for channel in audio.channels(job, recording):
            load(job, channel)


def load(job: Job, recording: Recording) -> Sound:
    if found := job.cache.read("vad", key(job, recording), Sound):
        return found
    length = audio.info(job, recording).samples
    if job.settings.vad.method == "none":
        sound = Sound(((0, length),))
    else:
        energies = frame_energies(audio.blocks(job, recording))
        sound = Sound(find_regions(energies, length, job.settings.vad))
    job.cache.write("vad", key(job, recording), sound)
    job.tally.computed("vad", recording.path)
    return sound


def frame_energies(blocks: Iterable[audio.Samples]) -> Energies:
    """Each whole frame's variance, so that an offset from zero is not sound.

    The running sums start afresh in each block: over hours they would swamp a quiet frame.
    """
    energies, held = [np.zeros(0, np.float32)], np.zeros(0)
    for block in blocks:
        held = np.concatenate([held, block])
        starts = np.arange(0, len(held) - FRAME + 1, HOP)
        sums, squares = (np.concatenate([[0], np.cumsum(values)]) for values in (held, held * held))
        mean = (sums[starts + FRAME] - sums[starts]) / FRAME
        power = (squares[starts + FRAME] - squares[starts]) / FRAME
        energies.append(np.maximum(power - mean * mean, 0).astype(np.float32))
        held = held[len(starts) * HOP :]
    return np.concatenate(energies)


def moving_mean(values: Energies, width: int) -> Energies:
    padded = np.pad(values, (width // 2, (width - 1) // 2), mode="edge")
    return np.asarray(sliding_window_view(padded, width).mean(axis=1), np.float32)


def find_regions(energies: Energies, length: int, settings: Vad) -> tuple[Span, ...]:
    """Where the level is above the noise floor around it, padded, and joined over short gaps."""
    if not len(energies):
        return ()
    level = 10 * np.log10(moving_mean(energies, _SMOOTHING) + 1e-12)
    lowest = np.minimum.reduceat(level, np.arange(0, len(level), FRAMES_A_SECOND))  # by the second
    around = sliding_window_view(
        np.pad(lowest, _FLOOR_SECONDS, mode="edge"), 2 * _FLOOR_SECONDS + 1
    )
    threshold = np.clip(around.min(axis=1) + settings.margin_db, _QUIETEST_DB, _LOUDEST_DB)
    loud = level > np.repeat(threshold, FRAMES_A_SECOND)[: len(level)]
    edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)

    padding = round(settings.padding * FRAMES_A_SECOND) * HOP
    gap = max(settings.min_silence * SAMPLE_RATE - 2 * padding, 0)
    regions: list[Span] = []
    for first, last in edges.tolist():
        start, end = max(first * HOP - padding, 0), min((last - 1) * HOP + FRAME + padding, length)
        if regions and start - regions[-1][1] <= gap:
            start = regions.pop()[0]
        regions.append((start, length if length - end < FRAME else end))
    return tuple(regions)
