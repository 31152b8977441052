"""Chooses the frames that the encoder works on, when most of a window is padding.

Whisper needs its padding: cut off, it repeats itself. But padded frames differ only by their
position, whose quickest wave is 2π frames long. So every third one, counted three times in each
attention, stands well for them all.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.kernels.matrix import padded
from tapemill.model.cpu.kernels.simd import Floats
from tapemill.model.engine import Features
from tapemill.model.shapes import FRAMES, MEL_FRAMES

MIN_MODEL_WIDTH = 512  # of a model whose padding is sampled; it would double tiny's error
_STRIDE = 3
_MARGIN = 50  # frames at each end of the padding, which draw the most attention and are all kept
_MAX_SELECTED = 1216  # frames in a sample, which is 19 s of sound; a larger one would gain little


@dataclass(frozen=True)
class FrameSelection:
    kept: NDArray[np.intp]  # [sampled frame]; its number among all frames
    counts: NDArray[np.intp]  # [sampled frame]; the frames that it stands for, in a row


def content_frames(mel: Floats) -> int:
    """Those before the rows that all equal the last."""
    differing = np.flatnonzero((mel != mel[-1]).any(axis=1))
    return int(differing[-1]) * FRAMES // MEL_FRAMES + 1 if len(differing) else 0


def selection_size(content: int) -> int:
    """A whole number of the tiles' blocks, or else every frame."""
    whole = content + 2 * _MARGIN
    size = padded(whole + -(-(FRAMES - whole) // _STRIDE))
    return size if size <= _MAX_SELECTED else FRAMES


@functools.cache
def select_frames(size: int) -> FrameSelection:
    groups = (FRAMES - size) // (_STRIDE - 1)
    counts = np.repeat([1, _STRIDE, 1], [size - groups - _MARGIN, groups, _MARGIN])
    return FrameSelection(np.cumsum(counts) - 1 - counts // 2, counts)


def distinct_rows(features: Features) -> tuple[Features, NDArray[np.intp]]:
    """The rows that differ from the one before, and the place of every row among them."""
    bits = np.ascontiguousarray(features).view(np.uint64)
    new = np.append(True, (bits[1:] != bits[:-1]).any(axis=1))
    return features[new], np.cumsum(new) - 1
