"""Turns a second or two of one voice into a vector, with a network that takes Kaldi's features."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.types import HOP, SAMPLE_RATE

Floats = NDArray[np.float32]

_WINDOW, _N_FFT, _N_MELS = 400, 512, 80
_POVEY = (np.hanning(_WINDOW) ** 0.85).astype(np.float32)
_FEWEST_FRAMES = 50  # less is repeated, as the network pools over time


class EmbeddingModel:
    def __init__(self, session: Any) -> None:
        self._session, self._input = session, session.get_inputs()[0].name
        probe = self._run(np.zeros((_FEWEST_FRAMES, _N_MELS), np.float32))
        if probe.ndim != 1:
            raise ValueError(f"it gives {probe.shape}, not one vector")
        self.width = len(probe)

    def __call__(self, samples: Floats) -> Floats:
        """Returns a vector of length 1, or of zeros if the network gives none for this sound."""
        features = filter_banks(np.pad(samples, (0, max(_WINDOW - len(samples), 0))))
        features -= features.mean(axis=0)
        vector = self._run(np.resize(features, (max(len(features), _FEWEST_FRAMES), _N_MELS)))
        length = np.linalg.norm(vector)
        return vector / length if 0 < length < np.inf else np.zeros_like(vector)

    def _run(self, features: Floats) -> Floats:
        vector: Floats = self._session.run(None, {self._input: features[None]})[0][0]
        return vector


def filter_banks(samples: Floats) -> Floats:
    """Returns Kaldi's [frames, 80] log-mel energies, without dither.

    kaldi-native-fbank gives the same, but holds the GIL for a sixth of diarization's time.
    """
    frames = sliding_window_view(samples, _WINDOW)[::HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    emphasised = frames - np.float32(0.97) * np.concatenate([frames[:, :1], frames[:, :-1]], 1)
    spectrum = np.fft.rfft(emphasised * _POVEY, _N_FFT)
    power = spectrum.real**2 + spectrum.imag**2
    # A matrix product would wake BLAS's threads beside ours.
    bins, weights, starts = _filters()
    energies = np.add.reduceat(power[:, bins] * weights, starts, axis=1)
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)), np.float32)


@functools.cache
def _filters() -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
    """Returns the FFT bins and weights of all triangles in a row, and where each one starts."""
    mels = np.log1p(np.fft.rfftfreq(_N_FFT, 1 / SAMPLE_RATE) / 700)
    edges = np.linspace(np.log1p(20 / 700), mels[-1], _N_MELS + 2)
    triangles = np.maximum(1 - abs(mels - edges[1:-1, None]) / (edges[1] - edges[0]), 0)
    filters, bins = np.nonzero(triangles)
    starts = np.searchsorted(filters, np.arange(_N_MELS))
    return bins, triangles[filters, bins].astype(np.float32), starts
