"""Cuts 16 kHz audio into chunks with context on both sides, and measures their spectra."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

RATE = 16000
FRAME = 512  # samples
TICK = 8 * FRAME  # about a quarter of a second; the mix is chosen once per tick
CHUNK = 64 * TICK
CROSSFADE = 256  # samples, from one mix to the next
SPEECH_BINS = slice(6, 112)  # a frame's bins from 190 to 3500 Hz: no hum, no rumble, little hiss
EPSILON = 1e-20  # the power that stands for digital silence

Floats = NDArray[np.float32]
Spectra = NDArray[np.complex64]

_HANN = np.hanning(FRAME + 1)[:-1].astype(np.float32)


@dataclass(frozen=True)
class Chunk:
    """Samples from `start` to `stop` are to be processed. Those around them are only context."""

    samples: Floats  # [channels, samples]
    start: int
    stop: int

    @property
    def ticks(self) -> range:
        return range(self.start // TICK, -(-self.stop // TICK))

    def channel(self, number: int) -> Floats:
        return self.samples[number, self.start : self.stop]


def chunks(blocks: Iterable[Floats], margin: int) -> Iterator[Chunk]:
    """Regroups blocks into chunks with `margin` ticks of context on each side.

    Chunk boundaries do not depend on the sizes of the blocks.
    """
    buffered: list[Floats] = []
    start = count = 0
    reach = margin * TICK
    for block in blocks:
        buffered.append(block)
        count += block.shape[1]
        while count >= start + CHUNK + reach:
            samples = np.concatenate(buffered, axis=1)
            yield Chunk(samples[:, : start + CHUNK + reach], start, start + CHUNK)
            buffered = [samples[:, start + CHUNK - reach :]]
            start, count = reach, buffered[0].shape[1]
    if count > start:
        yield Chunk(np.concatenate(buffered, axis=1), start, count)


def speech_spectra(samples: Floats) -> Spectra:
    """Returns the speech band's spectra [channels, frames, bins], padded to whole ticks."""
    frames = np.pad(samples, ((0, 0), (0, -samples.shape[1] % TICK)))
    # NumPy's float32 transform is slower than its float64 one unless it is given a scale.
    spectra = np.fft.rfft(frames.reshape(len(samples), -1, FRAME) * _HANN, norm="ortho")
    return np.ascontiguousarray(spectra[..., SPEECH_BINS], np.complex64)


def power(spectra: Spectra) -> Floats:
    squares: Floats = spectra.real**2 + spectra.imag**2
    return squares


def decibels(powers: Floats) -> Floats:
    levels: Floats = 10 * np.log10(powers + np.float32(EPSILON))
    return levels


def around_ticks(levels: Floats, reach: int) -> Floats:
    """Returns the levels within `reach` ticks of each tick, as [channels, ticks, frames]."""
    frames_per_tick = TICK // FRAME
    padded = np.pad(
        levels, ((0, 0), (reach * frames_per_tick, reach * frames_per_tick)), mode="symmetric"
    )
    return sliding_window_view(padded, (2 * reach + 1) * frames_per_tick, axis=1)[
        :, ::frames_per_tick
    ]


def crossfade(before: Floats, after: Floats) -> Floats:
    """Returns `after` with its start faded in from `before`, so that a new mix makes no click."""
    count = min(CROSSFADE, len(after))
    ramp = np.arange(count, dtype=np.float32) / CROSSFADE
    return np.concatenate([before[:count] * (1 - ramp) + after[:count] * ramp, after[count:]])
