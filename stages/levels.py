"""A window's loudness, which times its words and finds its gaps. Made along with its mel."""

import numpy as np

from tapemill.model.loudness import Levels, speech_levels
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import stage as audio
from tapemill.types import Window

VERSION = 1


def key(window: Window) -> str:
    return owned(window.owner, "levels", VERSION, window.key)


def load(context: RunContext, window: Window) -> Levels:
    if found := context.cache.read_blocks("levels", key(window), [0]):
        return found[0].astype(np.float32)
    return store(context, window, audio.samples(context, window.recording, window.spans))


def store(context: RunContext, window: Window, samples: audio.Samples) -> Levels:
    rounded = speech_levels(samples).astype(np.float16)
    context.cache.write_matrix("levels", key(window), rounded)
    return rounded.astype(np.float32)
