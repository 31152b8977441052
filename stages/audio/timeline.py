"""Puts decoded sound where a player would: holes in the timestamps become silence."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

# In seconds.
JITTER = 0.1  # timestamps of healthy files stray this far from the count of samples
RESTART = 1.0  # a longer step back is a new clock, as where files were joined
LONGEST_HOLE = 3600.0  # and so is a longer step forward
MOST_SILENCE = 6 * 3600.0  # in all holes together

LOOKAHEAD = 32  # sounds; more than share one timestamp in a transport stream


@dataclass(frozen=True)
class Sound:
    samples: NDArray[np.float32]  # [frames, channels]
    rate: int
    codec: str
    time: float | None = None  # seconds from the file's start, by its own clock
    lost: float = 0.0  # estimated seconds that could not be decoded just before
    after_damage: bool = False  # the file has shown damage, so a hole here is not by design
    layout: tuple[str, ...] = ()  # FFmpeg's names for three or more channels, if the file has any

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


@dataclass(frozen=True)
class Silence:
    seconds: float
    damaged: bool


def place(sounds: Iterable[Sound]) -> Iterator[Sound | Silence]:
    """Sound is never dropped: where timestamps overlap, what follows comes that much later."""
    due = 0.0  # the timestamp that the next sound would have without a hole
    filled = 0.0
    for sound, later in _with_lookahead(sounds):
        step = sound.lost if sound.time is None else sound.time - due
        if abs(step) > JITTER and not sound.lost and _clock_returns(due + sound.seconds, later):
            step = 0.0
        if step > (0.0 if sound.lost else JITTER) or step < -RESTART:
            due += step
            hole = step if 0 < step <= LONGEST_HOLE else min(sound.lost, LONGEST_HOLE)
            if 0 < hole <= MOST_SILENCE - filled:
                filled += hole
                yield Silence(hole, damaged=sound.lost > 0 or sound.after_damage)
        yield sound
        due += sound.seconds


def _clock_returns(due: float, later: Iterable[Sound]) -> bool:
    """Whether the timestamps soon agree with `due` again, which makes a jump a mere glitch."""
    for sound in later:
        if sound.time is not None and abs(sound.time - due) <= JITTER:
            return True
        due += sound.seconds
    return False


def _with_lookahead(sounds: Iterable[Sound]) -> Iterator[tuple[Sound, deque[Sound]]]:
    rest = iter(sounds)
    later = deque(islice(rest, LOOKAHEAD))
    while later:
        yield later.popleft(), later
        later.extend(islice(rest, 1))
