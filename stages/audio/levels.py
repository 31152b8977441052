"""Measures how loud a recording is, and says what would bring it into Whisper's range."""

from dataclasses import dataclass

import numpy as np

from tapemill.stages.audio.chunks import Floats

FRAMES_PER_SECOND = 20

# In dB of a frame's power, from full scale.
TARGET_LEVEL = -20.0  # for the loud parts of speech
MIN_LEVEL, MAX_LEVEL = -45.0, 3.0  # between these, nothing is changed
MAX_NOISE_FLOOR = -50.0  # gain lifts the floor no higher
SILENCE = -180.0  # under this lie only rounding errors
CONTRAST = 9.0  # a sound stands this far above the floor; steady noise does not

MIN_OFFSET = 0.03  # of full scale, once the gain is applied
CLIPPED_SHARE = 1e-3  # of all samples


@dataclass(frozen=True)
class Loudness:
    floor: float
    loud: float  # the loud parts, less a few clicks and bumps
    p90: float  # a tenth of the frames are louder

    @property
    def is_dynamic(self) -> bool:
        return self.loud - self.floor >= CONTRAST


class LevelMeter:
    """Keeps two numbers a frame: 12 MB for ten hours."""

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
        """None for digital silence."""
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
        """The offset to subtract and then the gain: 0 and 1 for an ordinary recording."""
        if (loudness := self.loudness()) is None:
            return 0.0, 1.0
        change = 0.0
        if loudness.loud < MIN_LEVEL and loudness.is_dynamic:
            change = max(min(TARGET_LEVEL - loudness.loud, MAX_NOISE_FLOOR - loudness.floor), 0)
        elif (
            loudness.loud > MAX_LEVEL and loudness.p90 > loudness.loud - 70
        ):  # not a burst of garbage
            change = TARGET_LEVEL - loudness.loud
        gain = 2.0 ** round(change / 6.02)  # a power of two loses no bits
        offset = float(np.median(np.concatenate(self._means)))
        return offset if abs(offset) * gain >= MIN_OFFSET else 0.0, gain


class ClippingDetector:
    """Counts flat peaks. It needs the file's own samples, as resampling rounds them off."""

    def __init__(self) -> None:
        self._flat = self._total = 0

    def add(self, frames: Floats, lowest: float, highest: float) -> None:
        """[frames, channels], and their extremes."""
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
