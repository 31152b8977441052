"""Silences samples in a float file that cannot be sound. One would swamp its window's log-mel."""

import numpy as np

from tapemill.stages.audio.chunks import Floats

_PLAUSIBLE = 8.0  # nothing under this is touched, though full scale is 1
_LARGEST = 2.0**31  # some programs write integers as floats
_OVER_MEDIAN, _OVER_PEAKS = 1e5, 30  # how far real sound rises above either
_AROUND = 16  # samples; garbage comes in bursts, in which some values look harmless


class WildSamples:
    def __init__(self) -> None:
        self.found = False
        self._limit = _PLAUSIBLE  # it only rises, so a loud file's pauses do not lower it

    def silence(self, frames: Floats) -> Floats:
        """Takes and returns a block [frames, channels]."""
        if -self._limit <= frames.min() <= frames.max() <= self._limit:
            return frames
        sizes = np.abs(frames)
        if len(sound := sizes[(sizes > 0) & (sizes <= _LARGEST)]):
            median, peaks = np.percentile(sound, [50, 99.9])
            self._limit = max(
                self._limit, min(_OVER_MEDIAN * median, _OVER_PEAKS * peaks, _LARGEST)
            )
        wild, finite = ~(sizes <= self._limit), np.isfinite(sizes)
        self.found |= bool(wild.any())
        for channel in range(frames.shape[1]):
            near = np.convolve(wild[:, channel] & finite[:, channel], np.ones(2 * _AROUND + 1))
            wild[:, channel] |= near[_AROUND:-_AROUND] > 0
        return np.where(wild, np.float32(0), frames)
