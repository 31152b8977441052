"""Runs the encoder on a batch of windows, and merges their frames on the way."""

from collections.abc import Sequence

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from tapemill.model.whisper.cpu.merging import new_merge_scratch
from tapemill.model.whisper.cpu.padding import content_frames
from tapemill.model.whisper.engine import Features
from tapemill.model.whisper.merge_plan import Merging, merge_frames
from tapemill.model.whisper.mlx.network import embed_frames, encoder_layers
from tapemill.model.whisper.mlx.weights import Weights
from tapemill.model.whisper.shapes import FRAMES, Shapes


def encode(
    weights: Weights, shapes: Shapes, mels: Sequence[NDArray[np.float32]], merging: Merging | None
) -> list[Features]:
    """Takes one evaluation, or two with merging."""
    layer = merging.layer if merging else 0
    x = embed_frames(weights, mx.array(np.stack(mels), weights.dtype))
    x, mask = encoder_layers(weights, range(layer), x), None
    counts = np.ones((len(mels), FRAMES), np.intp)
    if merging:
        merged, counts = _merge(_fetch(x.astype(mx.float32)), mels, merging)
        x = mx.array(merged, weights.dtype)
        # Adding log(n) to a key's score counts it n times, and a filler not at all.
        mask = mx.log(mx.array(counts, weights.dtype))[:, None, None]
    x = encoder_layers(weights, range(layer, shapes.encoder_layers), x, mask)
    features = _fetch(weights.norm("ln_post", x))
    return [np.repeat(*window, axis=0) for window in zip(features, counts, strict=True)]


def _merge(
    x: NDArray[np.float32], mels: Sequence[NDArray[np.float32]], merging: Merging
) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Merges on the CPU, as each choice of a pair depends on the one before.

    Returns the frames and their counts. Windows with fewer frames end in fillers, whose count is 0.
    """
    counts, scratch = np.zeros(x.shape[:2], np.intp), new_merge_scratch(x.shape[-1])
    for frames, mel, out in zip(x, mels, counts, strict=True):
        own = merge_frames(frames, np.ones(FRAMES, np.intp), content_frames(mel), merging, scratch)
        out[: len(own)] = own
    longest = np.count_nonzero(counts, axis=1).max()
    return x[:, :longest], counts[:, :longest]


def _fetch(array: mx.array) -> NDArray[np.float32]:
    mx.eval(array)
    return np.array(array)
