"""Finds syllables in sound, as evidence of speech that needs no model.

A syllable's nucleus is a voiced peak of loudness between two dips. Speech has about four a second.
A breath, a click or hiss has no voiced peak, and a filler such as "um" has one.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.model.loudness import decibels, moving_mean, noise_floor_and_peak
from tapemill.types import HOP

# [2, hop]: the level from 300 Hz to 2 kHz, where vowels are loud, in dB; and the periodicity.
Voicing = NDArray[np.float32]
Hops = NDArray[np.intp]

_DECIMATION = 4  # to 4 kHz
_FRAME, _FFT = 160, 256  # decimated samples; a frame lasts 40 ms
_LOWEST_BIN = 19  # 300 Hz
_PITCH_LAGS = slice(10, 58)  # 400 Hz down to 70 Hz
_HANN = np.hanning(_FRAME).astype(np.float32)
_HANN_CORRELATION = np.correlate(_HANN, _HANN, "full")[_FRAME - 1 :] / (_HANN * _HANN).sum()

_DIP_DB = 2.5  # on each side of a nucleus
_OVER_FLOOR_DB = 9
_VOICED = 0.55  # a periodicity


def measure_voicing(samples: NDArray[np.float32]) -> Voicing:
    """Returns a column for each hop of 10 ms, centred on its start."""
    whole = samples[: len(samples) // _DECIMATION * _DECIMATION]
    low = np.pad(whole.reshape(-1, _DECIMATION).mean(axis=1), _FRAME // 2)
    frames = sliding_window_view(low, _FRAME)[:: HOP // _DECIMATION]
    spectrum = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * _HANN, _FFT)
    power = spectrum.real**2 + spectrum.imag**2
    correlation = np.fft.irfft(power)
    # Dividing by the taper's own correlation undoes its fall with the lag.
    peak = (correlation[:, _PITCH_LAGS] / _HANN_CORRELATION[_PITCH_LAGS]).max(axis=1)
    level = decibels(power[:, _LOWEST_BIN:].sum(axis=1))
    return np.stack([level, peak / (correlation[:, 0] + 1e-12)]).astype(np.float32)


def vowel_level(voicing: Voicing) -> NDArray[np.float32]:
    return moving_mean(voicing[0], 5)


def find_nuclei(voicing: Voicing, whispered: bool = False) -> Hops:
    """Returns the hop of each syllable's nucleus. If `whispered`, they need not be voiced."""
    level = vowel_level(voicing)
    peaks = np.array(_prominent_peaks(level), np.intp)
    audible = level[peaks] > noise_floor_and_peak(level)[0] + _OVER_FLOOR_DB
    return peaks[audible & (whispered | (moving_mean(voicing[1], 3)[peaks] > _VOICED))]


def _prominent_peaks(level: NDArray[np.float32]) -> list[int]:
    turns = np.flatnonzero(np.diff(np.diff(level) > 0)) + 1
    hops = [*turns.tolist(), len(level) - 1]
    peaks, valley, peak, height = [], float(level[0]), None, 0.0
    for hop, value in zip(hops, level[hops].tolist(), strict=True):
        if peak is None:
            valley = min(valley, value)
            if value > valley + _DIP_DB:
                peak, height = hop, value
        elif value > height:
            peak, height = hop, value
        elif value < height - _DIP_DB:
            peaks.append(peak)
            peak, valley = None, value
    return peaks
