"""Stage 4. From a window's samples: its log-mel spectrogram."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.model.engine import Engine
from tapemill.model.mel import log_mel
from tapemill.model.shapes import MEL_FRAMES
from tapemill.runtime.cache import owned
from tapemill.runtime.context import Job
from tapemill.stages import levels
from tapemill.stages.audio import stage as audio
from tapemill.types import Window

VERSION = 1


def key(engine: Engine, window: Window) -> str:
    return owned(window.owner, "mel", VERSION, window.key, engine.checkpoint.shapes.bands)


def run(job: Job, windows: Sequence[Window]) -> None:
    def ensure(window: Window) -> None:
        load(job, job.engine_of(window.draft), window)

    job.engine.map(ensure, windows)


def load(job: Job, engine: Engine, window: Window) -> NDArray[np.float32]:
    mel = job.cache.read_matrix("mel", key(engine, window), MEL_FRAMES)
    if mel is None:
        samples = audio.samples(job, window.recording, window.spans)
        levels.store(job, window, samples)
        mel = log_mel(samples, engine.checkpoint.shapes.bands)
        job.cache.write_matrix("mel", key(engine, window), mel)
        job.tally.computed("mel", window.key)
    return mel
