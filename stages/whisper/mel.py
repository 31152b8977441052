"""The `mel` stage computes a window's log-mel spectrogram, and its loudness and voicing."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.settings import Settings
from tapemill.model.loudness import speech_levels
from tapemill.model.syllables import measure_voicing
from tapemill.model.whisper.mel import log_mel
from tapemill.model.whisper.shapes import MEL_FRAMES
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import ArrayStorage
from tapemill.stages.audio.stage import SAMPLES, samples
from tapemill.stages.whisper.engines import check_names, engine_of, engines
from tapemill.stages.windows import WINDOWS
from tapemill.types import Window

Mel = NDArray[np.float32]

# These time the words and find the gaps, so they outlast the samples and the mel in the cache.
LEVELS = ArrayStorage("levels", rank=40)
VOICING = ArrayStorage("voicing", rank=41, shape=(2, -1))


class MelStage(Stage[Window, Mel]):
    name = "mel"
    version = 1
    unit = Window
    needs = (WINDOWS,)
    storage = ArrayStorage(
        "mel", rank=10, bulky=True, shape=(MEL_FRAMES, -1), attachments=(LEVELS, VOICING)
    )
    reads = (SAMPLES,)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        return engine_of(context, window).checkpoint.shapes.n_mels

    def check(self, context: RunContext, settings: Settings) -> None:
        check_names(settings)
        engines(context).engine(settings)  # finds or downloads the model

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Mel]
    ) -> None:
        results.map(partial(_analyse, context), windows)


MEL = MelStage()


def _analyse(context: RunContext, window: Window) -> Mel:
    audio, key = samples(context, window.recording, window.spans), context.key(MEL, window)
    LEVELS.write(context.cache, key, speech_levels(audio).astype(np.float16))
    VOICING.write(context.cache, key, measure_voicing(audio).astype(np.float16))
    return log_mel(audio, engine_of(context, window).checkpoint.shapes.n_mels)


def attachment(context: RunContext, window: Window, storage: ArrayStorage) -> NDArray[np.float32]:
    """Returns the window's LEVELS or its VOICING."""
    return context.attachment(MEL, window, storage.read).astype(np.float32)
