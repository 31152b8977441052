"""Whisper's log-mel spectrogram of one window."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.model.whisper.shapes import MEL_FRAMES, WINDOW_SAMPLES
from tapemill.types import HOP, SAMPLE_RATE

_N_FFT = 400
_HANN = (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(_N_FFT) / _N_FFT)).astype(np.float32)


@functools.cache
def _filters(n_mels: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Returns each mel filter's FFT bins and weights: equal-area triangles on Slaney's scale."""
    step = np.log(6.4) / 27  # the scale is linear up to 15 mel, 1 kHz, and logarithmic above
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, n_mels + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    bins = np.fft.rfftfreq(_N_FFT, 1 / SAMPLE_RATE)
    filters = []
    for low, middle, high in sliding_window_view(edges, 3):
        span = slice(*np.searchsorted(bins, [low, high]))
        weights = np.interp(bins[span], [low, middle, high], [0, 2 / (high - low), 0])
        filters.append((span, weights.astype(np.float32)[:, None]))
    return filters


def log_mel(samples: NDArray[np.float32], n_mels: int) -> NDArray[np.float32]:
    """Returns the [3000, n_mels] log-mel spectrogram of up to 30 s of samples, zero-padded."""
    window = np.pad(
        np.pad(samples, (0, WINDOW_SAMPLES - len(samples))), _N_FFT // 2, mode="reflect"
    )
    content_frames = min(
        (len(samples) + _N_FFT // 2) // HOP + 1, MEL_FRAMES
    )  # later frames hold only padding
    spectrum = np.fft.rfft(sliding_window_view(window, _N_FFT)[::HOP][:content_frames] * _HANN)
    power = np.ascontiguousarray((spectrum.real**2 + spectrum.imag**2).T)
    # This avoids a matrix product, because BLAS's order of summation may depend on its threads.
    mel = np.stack([(power[span] * weights).sum(axis=0) for span, weights in _filters(n_mels)], 1)
    logs = np.log10(np.maximum(np.pad(mel, ((0, MEL_FRAMES - content_frames), (0, 0))), 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4, np.float32)
