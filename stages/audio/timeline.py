"""Places decoded audio on a player's timeline: gaps in the timestamps become silence."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

# In seconds.
JITTER = 0.1  # timestamps of healthy files stray this far from the count of samples
MAX_STEP_BACK = 1.0  # a longer step back means that the clock restarted, as in joined files
MAX_GAP = 3600.0  # so does a longer step forward
MAX_TOTAL_SILENCE = 6 * 3600.0  # in all gaps together

LOOKAHEAD = 32  # blocks; a transport stream gives fewer than this the same timestamp


@dataclass(frozen=True)
class DecodedAudio:
    samples: NDArray[np.float32]  # [frames, channels]
    rate: int
    codec: str
    time: float | None = None  # seconds from the file's start, by its own clock
    lost: float = 0.0  # estimated seconds that could not be decoded just before
    after_damage: bool = False  # the file has shown damage, so a gap here is damage too
    layout: tuple[str, ...] = ()  # FFmpeg's names for three or more channels, if the file has any

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


@dataclass(frozen=True)
class Silence:
    seconds: float
    damaged: bool


def fill_gaps(blocks: Iterable[DecodedAudio]) -> Iterator[DecodedAudio | Silence]:
    """Yields the blocks, with silence inserted where their timestamps leave a gap.

    Audio is never dropped. Where timestamps overlap, what follows is delayed by the overlap.
    """
    expected = 0.0  # the timestamp that the next block would have without a gap
    filled = 0.0
    for block, later in _with_lookahead(blocks):
        step = block.lost if block.time is None else block.time - expected
        if abs(step) > JITTER and not block.lost and _is_glitch(expected + block.seconds, later):
            step = 0.0
        if step > (0.0 if block.lost else JITTER) or step < -MAX_STEP_BACK:
            expected += step
            gap = step if 0 < step <= MAX_GAP else min(block.lost, MAX_GAP)
            if 0 < gap <= MAX_TOTAL_SILENCE - filled:
                filled += gap
                yield Silence(gap, damaged=block.lost > 0 or block.after_damage)
        yield block
        expected += block.seconds


def _is_glitch(expected: float, later: Iterable[DecodedAudio]) -> bool:
    """Returns whether the timestamps soon agree with `expected` again after a jump."""
    for block in later:
        if block.time is not None and abs(block.time - expected) <= JITTER:
            return True
        expected += block.seconds
    return False


def _with_lookahead(
    blocks: Iterable[DecodedAudio],
) -> Iterator[tuple[DecodedAudio, deque[DecodedAudio]]]:
    rest = iter(blocks)
    later = deque(islice(rest, LOOKAHEAD))
    while later:
        yield later.popleft(), later
        later.extend(islice(rest, 1))
