"""Selects the frames that the encoder computes when much of a window is padding.

Whisper needs its padding, and repeats itself if that is cut off. But padded frames differ only by
their positional embedding, whose shortest period is 2π frames. So every third frame, counted three
times in each attention, approximates them all well.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.matrix import padded
from tapemill.model.cpu.simd import Floats
from tapemill.model.whisper.shapes import FRAMES, MEL_FRAMES

MIN_MODEL_WIDTH = 512  # tiny is narrower, and sampling its padding would double its error
_STRIDE = 3
_MARGIN = 50  # frames at each end of the padding, which draw the most attention and are all kept
_MAX_SELECTED = 1216  # frames, or 19 s of audio; a larger selection would save little


@dataclass(frozen=True)
class FrameSelection:
    kept: NDArray[np.intp]  # [selected frame]; its index among all frames
    counts: NDArray[np.intp]  # [selected frame]; how many consecutive frames it stands for


def content_frames(mel: Floats) -> int:
    """Returns the number of encoder frames before the padding, where mel rows stop changing."""
    differing = np.flatnonzero((mel != mel[-1]).any(axis=1))
    return int(differing[-1]) * FRAMES // MEL_FRAMES + 1 if len(differing) else 0


def selection_size(content: int, merged: bool = False) -> int:
    """Returns how many frames to compute: a multiple of the tiles' block size, or all 1500.

    Beside `merged` sound, even a little padding is worth sampling.
    """
    whole = content + 2 * _MARGIN
    size = padded(whole + -(-(FRAMES - whole) // _STRIDE))
    return size if size <= (FRAMES if merged else _MAX_SELECTED) else FRAMES


@functools.cache
def select_frames(size: int) -> FrameSelection:
    """Selects `size` frames: the start and end in full, and every third frame in between."""
    groups = (FRAMES - size) // (_STRIDE - 1)
    counts = np.repeat([1, _STRIDE, 1], [size - groups - _MARGIN, groups, _MARGIN])
    return FrameSelection(np.cumsum(counts) - 1 - counts // 2, counts)
