"""Sums a power spectrum into mel bands."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.types import SAMPLE_RATE


def mel_bands(frames: NDArray[np.float32], n_mels: int, n_fft: int) -> NDArray[np.float32]:
    """Returns the power of each tapered frame in each band."""
    spectrum = np.fft.rfft(frames, n_fft)
    power = np.ascontiguousarray((spectrum.real**2 + spectrum.imag**2).T)
    # This avoids a matrix product, because BLAS's order of summation may depend on its threads.
    return np.stack([(power[span] * own).sum(axis=0) for span, own in _filters(n_mels, n_fft)], 1)


@functools.cache
def _filters(n_mels: int, n_fft: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Returns each mel filter's FFT bins and weights: equal-area triangles on Slaney's scale."""
    step = np.log(6.4) / 27  # the scale is linear up to 15 mel, 1 kHz, and logarithmic above
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, n_mels + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    bins = np.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE)
    filters = []
    for low, middle, high in sliding_window_view(edges, 3):
        span = slice(*np.searchsorted(bins, [low, high]))
        weights = np.interp(bins[span], [low, middle, high], [0, 2 / (high - low), 0])
        filters.append((span, weights.astype(np.float32)[:, None]))
    return filters
