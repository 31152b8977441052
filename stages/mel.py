"""Stage 4. From a window's samples: its log-mel spectrogram."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.model.engine import Engine
from tapemill.model.mel import log_mel
from tapemill.model.shapes import MEL_FRAMES
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages import levels
from tapemill.stages.audio import stage as audio
from tapemill.types import Window

VERSION = 1


def key(engine: Engine, window: Window) -> str:
    return owned(window.owner, "mel", VERSION, window.key, engine.checkpoint.shapes.n_mels)


def run(context: RunContext, windows: Sequence[Window]) -> None:
    def ensure(window: Window) -> None:
        load(context, context.engine_of(window.draft), window)

    context.engine.map(ensure, windows)


def load(context: RunContext, engine: Engine, window: Window) -> NDArray[np.float32]:
    mel = context.cache.read_matrix("mel", key(engine, window), MEL_FRAMES)
    if mel is None:
        samples = audio.samples(context, window.recording, window.spans)
        levels.store(context, window, samples)
        mel = log_mel(samples, engine.checkpoint.shapes.n_mels)
        context.cache.write_matrix("mel", key(engine, window), mel)
        context.stats.computed("mel", window.key)
    return mel
