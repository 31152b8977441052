"""The `encode` stage runs Whisper's encoder on a window's mel spectrogram."""

from collections.abc import Sequence

from tapemill.model.engine import DecoderSlot, Features
from tapemill.model.shapes import FRAMES
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import ArrayStorage
from tapemill.stages.mel import MEL
from tapemill.types import Window


class EncodeStage(Stage[Window, Features]):
    name = "encode"
    version = 1
    unit = Window
    needs = (MEL,)
    storage = ArrayStorage("encode", rank=30, bulky=True, shape=(FRAMES, -1))
    progress_share = 0.72

    def fingerprint(self, context: RunContext, window: Window) -> object:
        engine = context.engine(window)
        return engine.identity, engine.checkpoint.digests.encoder

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Features]
    ) -> None:
        results.map(lambda window: context.engine(window).encode(context.get(MEL, window)), windows)


ENCODE = EncodeStage()


def load_slot(context: RunContext, window: Window) -> DecoderSlot:
    """Returns a decoder slot that holds the window's features. Call it on an engine's thread."""
    return context.engine(window).load_slot(context.get(ENCODE, window))
