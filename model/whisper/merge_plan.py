"""Decides how far the encoder merges like frames of sound, so that later layers have fewer."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tapemill.model.cpu.matrix import padded
from tapemill.model.cpu.simd import Floats
from tapemill.model.whisper.cpu.merging import MergeScratch, average_groups, group_frames
from tapemill.model.whisper.engine import Integers
from tapemill.model.whisper.shapes import Shapes


@dataclass(frozen=True)
class Merging:
    layer: int  # frames are merged before this layer
    share: float  # of the frames of sound, the least that is kept
    max_cost: float = math.inf  # a window whose frames differ more than this keeps more of them


# By width, encoder layers and decoder layers, where accuracy holds (docs/benchmarks.md).
_AUTO = {
    (768, 12, 12): Merging(layer=3, share=0.55, max_cost=0.36),
    (1280, 32, 4): Merging(layer=4, share=0.55, max_cost=0.26),
}


def choose_merging(shapes: Shapes, setting: float | Literal["auto", "none"]) -> Merging | None:
    measured = _AUTO.get((shapes.width, shapes.encoder_layers, shapes.decoder_layers))
    if isinstance(setting, str):
        return measured if setting == "auto" else None
    return Merging(measured.layer if measured else shapes.encoder_layers // 6, setting)


def merge_frames(
    x: Floats, counts: Integers, sound: int, merging: Merging, scratch: MergeScratch
) -> Integers:
    """Merges among the first `sound` rows of x, in place, and returns the new rows' counts.

    Padding is never merged, nor counted in the share: short clips would lose their words.
    """
    others = len(x) - sound
    fewest = padded(math.ceil(sound * merging.share) + others)
    if fewest >= len(x):
        return counts
    sizes = np.ones(len(x), np.intp)
    group_frames(x[:sound], others, fewest, merging.max_cost, sizes[:sound], scratch)
    firsts = np.flatnonzero(sizes)
    average_groups(x, sizes[firsts])
    return np.add.reduceat(counts, firsts)
