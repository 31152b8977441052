"""Measures a recording's loudness, and the gain and offset that bring it into Whisper's range."""

from dataclasses import dataclass

import numpy as np

from tapemill.stages.audio.chunks import Floats

FRAMES_PER_SECOND = 20

# A frame's power, in dBFS.
TARGET_LEVEL = -20.0  # for the loud parts of speech
MIN_LEVEL, MAX_LEVEL = -45.0, 3.0  # between these, nothing is changed
MAX_NOISE_FLOOR = -50.0  # gain never lifts the noise floor above this
SILENCE = -180.0  # anything quieter is a rounding error
CONTRAST = 9.0  # dB by which a real sound exceeds the noise floor

MIN_OFFSET = 0.03  # of full scale, once the gain is applied
CLIPPED_SHARE = 1e-3  # of all samples


@dataclass(frozen=True)
class Loudness:
    floor: float  # the 10th percentile of the frames' levels
    loud: float  # the highest level, ignoring a few clicks and bumps
    p90: float

    @property
    def is_dynamic(self) -> bool:
        return self.loud - self.floor >= CONTRAST


class LevelMeter:
    """Measures loudness from each frame's mean and power, which take 12 MB for ten hours."""

    def __init__(self, rate: int) -> None:
        self._frame = max(rate // FRAMES_PER_SECOND, 1)
        self._buffered = np.zeros(0)
        self._means, self._powers = [np.zeros(0)], [np.zeros(0)]

    def add(self, samples: Floats) -> None:
        buffered = np.concatenate([self._buffered, samples])
        whole = len(buffered) - len(buffered) % self._frame
        frames, self._buffered = buffered[:whole].reshape(-1, self._frame), buffered[whole:].copy()
        means = frames.mean(axis=1)
        frames -= means[:, None]
        powers = np.einsum("ij,ij->i", frames, frames) / self._frame
        non_silent = powers > 10 ** (SILENCE / 10)
        self._means.append(means[non_silent])
        self._powers.append(powers[non_silent])

    def loudness(self) -> Loudness | None:
        """Returns the levels so far, or None for digital silence."""
        levels = np.sort(10 * np.log10(np.concatenate(self._powers)))
        if len(levels) < 4:
            return None
        floor = levels[len(levels) // 10]
        outliers = np.clip(
            np.count_nonzero(levels > floor + CONTRAST) // 10, 4, 2 * FRAMES_PER_SECOND
        )
        return Loudness(
            float(floor), float(levels[-outliers]), float(levels[len(levels) * 9 // 10])
        )

    def correction(self) -> tuple[float, float]:
        """Returns the offset to subtract and the gain to apply next: normally 0 and 1."""
        if (loudness := self.loudness()) is None:
            return 0.0, 1.0
        change = 0.0
        if loudness.loud < MIN_LEVEL and loudness.is_dynamic:
            change = max(min(TARGET_LEVEL - loudness.loud, MAX_NOISE_FLOOR - loudness.floor), 0)
        # A brief burst of garbage, far above the rest, does not make a recording loud.
        elif loudness.loud > MAX_LEVEL and loudness.p90 > loudness.loud - 70:
            change = TARGET_LEVEL - loudness.loud
        gain = 2.0 ** round(change / 6.02)  # a power of two loses no bits
        offset = float(np.median(np.concatenate(self._means)))
        return offset if abs(offset) * gain >= MIN_OFFSET else 0.0, gain


class ClippingDetector:
    """Counts flat peaks. It needs the file's own samples, as resampling rounds them off."""

    def __init__(self) -> None:
        self._flat = self._total = 0

    def add(self, frames: Floats, lowest: float, highest: float) -> None:
        """Takes a block [frames, channels] with its lowest and highest sample."""
        self._total += frames.size
        if lowest < 0 < highest and max(highest, -lowest) > 0.1:
            # A lossy codec ripples the flat tops, and overshoots full scale.
            at = np.abs(frames) >= (1 if 1 < highest < 2 else min(highest, -lowest))
            if np.count_nonzero(at) > CLIPPED_SHARE * frames.size:
                flat = frames[1:] == frames[:-1]
                runs = at[1:-1] & (True if 1 < highest < 2 else flat[1:] & flat[:-1])
                self._flat += int(np.count_nonzero(runs))

    @property
    def is_clipped(self) -> bool:
        return self._flat > CLIPPED_SHARE * self._total
