"""Parakeet's log-mel spectrogram of one window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapemill.model.cpu.simd import Floats
from tapemill.model.mel_bands import mel_bands
from tapemill.types import HOP

_N_FFT, _TAPER = 512, np.hanning(400).astype(np.float32)


def log_mel(samples: Floats, n_mels: int) -> Floats:
    """Returns [frame, n_mels] for each whole 10 ms, and at least two. Each band is normalised."""
    samples = np.pad(samples, (0, max(2 * HOP - len(samples), 0)))
    emphasised = samples - np.float32(0.97) * np.pad(samples[:-1], (1, 0))
    frames = sliding_window_view(np.pad(emphasised, len(_TAPER) // 2), len(_TAPER))[::HOP]
    power = mel_bands(frames[: len(samples) // HOP] * _TAPER, n_mels, _N_FFT)
    logs = np.log(power + np.float32(2**-24))
    deviation = logs.std(axis=0, ddof=1, dtype=np.float64) + 1e-5
    return np.asarray((logs - logs.mean(axis=0, dtype=np.float64)) / deviation, np.float32)
