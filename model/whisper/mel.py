"""Whisper's log-mel spectrogram of one window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.model.mel_bands import mel_bands
from tapemill.model.whisper.shapes import MEL_FRAMES, WINDOW_SAMPLES
from tapemill.types import HOP

_N_FFT = 400
_HANN = (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(_N_FFT) / _N_FFT)).astype(np.float32)


def log_mel(samples: NDArray[np.float32], n_mels: int) -> NDArray[np.float32]:
    """Returns the [3000, n_mels] log-mel spectrogram of up to 30 s of samples, zero-padded."""
    window = np.pad(
        np.pad(samples, (0, WINDOW_SAMPLES - len(samples))), _N_FFT // 2, mode="reflect"
    )
    content_frames = min(
        (len(samples) + _N_FFT // 2) // HOP + 1, MEL_FRAMES
    )  # later frames hold only padding
    frames = sliding_window_view(window, _N_FFT)[::HOP][:content_frames]
    mel = mel_bands(frames * _HANN, n_mels, _N_FFT)
    logs = np.log10(np.maximum(np.pad(mel, ((0, MEL_FRAMES - content_frames), (0, 0))), 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4, np.float32)
