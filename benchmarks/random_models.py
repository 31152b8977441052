"""Checkpoints of any shape with random weights, which take as long to run as real ones."""

import math
from dataclasses import replace

import numpy as np

from tapemill.model.whisper.checkpoint import Checkpoint, load_checkpoint
from tapemill.model.whisper.checkpoint.checkpoint import Digests, expected_tensors
from tapemill.model.whisper.shapes import Shapes

SHAPES = {
    "tiny": Shapes(80, 384, 4, 4, 51865),
    "small": Shapes(80, 768, 12, 12, 51865),
    "medium": Shapes(80, 1024, 24, 24, 51865),
    "large-v2": Shapes(80, 1280, 32, 32, 51865),
    "large-v3": Shapes(128, 1280, 32, 32, 51866),
    "turbo": Shapes(128, 1280, 32, 4, 51866),
    "distil-large-v3": Shapes(128, 1280, 32, 2, 51866),
}


def random_checkpoint(name: str) -> Checkpoint:
    """Returns a checkpoint in the named model's shape, whose tensors are views of one buffer."""
    shapes = SHAPES[name]
    noise = (
        np.random.default_rng(0).standard_normal(shapes.vocabulary * shapes.width, np.float32) / 50
    )
    tensors = {
        key: noise[: math.prod(shape)].reshape(shape) for key, shape in expected_tensors(shapes)
    }
    digests = Digests(f"random-{name}-encoder", f"random-{name}-decoder")
    return replace(
        load_checkpoint("tiny"), name=name, shapes=shapes, tensors=tensors, digests=digests
    )
