"""Stage 5. From a window's mel: the encoder's features."""

from collections.abc import Sequence

from tapemill.model.engine import Engine, Features
from tapemill.model.shapes import FRAMES
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages import mel
from tapemill.types import Window

VERSION = 1


def key(engine: Engine, window: Window) -> str:
    encoder = engine.identity, engine.checkpoint.digests.encoder
    return owned(window.owner, "encode", VERSION, mel.key(engine, window), encoder)


def run(context: RunContext, windows: Sequence[Window]) -> None:
    def ensure(window: Window) -> None:
        load(context, context.engine_of(window.draft), window)

    context.engine.map(ensure, windows)


def load(context: RunContext, engine: Engine, window: Window) -> Features:
    """Call it on one of the engine's threads."""
    features = context.cache.read_matrix("encode", key(engine, window), FRAMES)
    if features is None:
        features = engine.encode(mel.load(context, engine, window))
        context.cache.write_matrix("encode", key(engine, window), features)
        context.stats.computed("encode", window.key, window.seconds)
    return features
