"""The `encode` stage runs Whisper's encoder on a window's mel spectrogram."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tapemill.model.whisper.engine import DecoderSlot, Engine, Features
from tapemill.model.whisper.features import distinct_rows
from tapemill.runtime.cache import Cache, Key
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import Storage
from tapemill.stages.whisper.engines import by_engine, engine_of
from tapemill.stages.whisper.mel import MEL
from tapemill.types import Window


class FeatureStorage(Storage[Features]):
    """Stores a row that stands for several frames once, with their count."""

    def read(self, cache: Cache, key: Key) -> Features | None:
        found = self.view(cache, key)
        return None if found is None else np.require(found, requirements="W")  # as kernels need

    def view(self, cache: Cache, key: Key) -> Features | None:
        """Returns the features. If no row is repeated, they are a read-only map of the entry."""
        if not (batches := cache.read(self.kind, key, [0])):
            return None
        rows: Features = batches[0]["values"].flatten().to_numpy().reshape(len(batches[0]), -1)
        counts = batches[0]["frames"].to_numpy()
        return rows if counts.max() == 1 else np.repeat(rows, counts, axis=0)

    def write(self, cache: Cache, key: Key, result: Features) -> None:
        rows, counts = distinct_rows(result)
        values = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        batch = pa.record_batch({"values": values, "frames": counts.astype(np.int16)})
        with cache.writer(self.kind, key, batch.schema) as append:
            append(batch)


FEATURES = FeatureStorage("encode", rank=30, bulky=True, cost=0.72)


class EncodeStage(Stage[Window, Features]):
    name = "encode"
    version = 2
    unit = Window
    needs = (MEL,)
    storage = FEATURES

    def fingerprint(self, context: RunContext, window: Window) -> object:
        engine = engine_of(context, window)
        return engine.identity, engine.checkpoint.digests.encoder

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Features]
    ) -> None:
        def encode(engine: Engine, batch: Sequence[Window]) -> None:
            mels = [context.get(MEL, window) for window in batch]
            for window, features in zip(batch, engine.encode_batch(mels), strict=True):
                results.put(window, features)

        for engine, own in by_engine(context, windows):
            size = engine.encoder_batch
            batches = [own[first : first + size] for first in range(0, len(own), size)]
            engine.map(functools.partial(encode, engine), batches)


ENCODE = EncodeStage()


def load_slot(context: RunContext, window: Window) -> DecoderSlot:
    """Returns a decoder slot that holds the window's features. Call it on an engine's thread."""
    return engine_of(context, window).load_slot(context.get(ENCODE, window))
