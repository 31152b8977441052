"""Parakeet's `mel`, `encode` and `decode` stages."""

import queue
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tapemill.configs.settings import Settings
from tapemill.model.loudness import speech_levels
from tapemill.model.parakeet.emissions import Emission
from tapemill.model.parakeet.engine import Engine
from tapemill.model.parakeet.mel import log_mel
from tapemill.model.parakeet.transducer import Request
from tapemill.model.syllables import measure_voicing
from tapemill.runtime.cache import Cache, Key
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import ArrayStorage, RecordStorage, Storage
from tapemill.stages.audio.stage import SAMPLES, samples
from tapemill.stages.parakeet.engines import by_engine, check_settings, engine_for, engine_of
from tapemill.stages.parakeet.language import LANGUAGE, language_of
from tapemill.stages.windows import WINDOWS
from tapemill.text.glossary import load_glossary
from tapemill.types import DecodingCounts, Window

Frames = NDArray[Any]  # [frame, band or feature]

LEVELS = ArrayStorage("parakeet_levels", rank=42)
VOICING = ArrayStorage("parakeet_voicing", rank=43, shape=(2, -1))


class FrameStorage(Storage[Frames]):
    """Stores a row for each frame."""

    def read(self, cache: Cache, key: Key) -> Frames | None:
        if not (batches := cache.read(self.kind, key, [0])):
            return None
        frames: Frames = batches[0]["values"].flatten().to_numpy().reshape(len(batches[0]), -1)
        return frames

    def write(self, cache: Cache, key: Key, result: Frames) -> None:
        values = pa.FixedSizeListArray.from_arrays(result.ravel(), result.shape[1])
        batch = pa.record_batch({"values": values})
        with cache.writer(self.kind, key, batch.schema) as append:
            append(batch)


def is_known(context: RunContext, window: Window) -> bool:
    """Says whether the model has the window's language."""
    return language_of(context, window).code in engine_of(context, window).checkpoint.languages


class ParakeetStage(Stage[Window, Any]):
    """It has no work for a window whose language has turned out to be one that the model lacks."""

    unit = Window

    def select(self, context: RunContext, window: Window) -> Sequence[Window]:
        is_open = LANGUAGE.enabled(context, window.recording) and not context.peek(LANGUAGE, window)
        return [window] if is_open or is_known(context, window) else []


class MelStage(ParakeetStage):
    name = "mel"
    needs = (WINDOWS,)
    storage = FrameStorage("parakeet_mel", rank=11, bulky=True, attachments=(LEVELS, VOICING))
    reads = (SAMPLES,)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        return engine_of(context, window).checkpoint.shapes.n_mels

    def check(self, context: RunContext, settings: Settings) -> None:
        check_settings(settings)
        engine_for(context, settings)  # finds or downloads the model

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Frames]
    ) -> None:
        def analyse(window: Window) -> Frames:
            audio, key = samples(context, window.recording, window.spans), context.key(self, window)
            LEVELS.write(context.cache, key, speech_levels(audio).astype(np.float16))
            VOICING.write(context.cache, key, measure_voicing(audio).astype(np.float16))
            return log_mel(audio, engine_of(context, window).checkpoint.shapes.n_mels)

        results.map(analyse, windows)


MEL = MelStage()


class EncodeStage(ParakeetStage):
    name = "encode"
    needs = (MEL,)
    storage = FrameStorage("parakeet_encode", rank=31, bulky=True, cost=0.92)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        engine = engine_of(context, window)
        return engine.identity, engine.checkpoint.encoder_digest

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Frames]
    ) -> None:
        def encode(engine: Engine, window: Window) -> Frames:
            return engine.encode(context.get(MEL, window))

        for engine, own in by_engine(context, windows):
            results.map(partial(encode, engine), own, pool=engine.encoder_pool)


ENCODE = EncodeStage()


@dataclass(frozen=True)
class Decoded:
    emitted: tuple[Emission, ...]


class DecodeStage(ParakeetStage):
    name = "decode"
    needs = (ENCODE, LANGUAGE)
    settings = ("decode.glossary", "decode.language")
    storage = RecordStorage("parakeet_decode", rank=91, record=Decoded, cost=0.08)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        return engine_of(context, window).checkpoint.decoder_digest

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Decoded]
    ) -> None:
        for engine, own in by_engine(context, windows):
            _decode(context, engine, own, results)


DECODE = DecodeStage()


def _decode(
    context: RunContext,
    engine: Engine,
    windows: Sequence[Window],
    results: Results[Window, Decoded],
) -> None:
    """Each thread decodes a batch, and all refill theirs from one queue."""
    waiting, lanes = queue.SimpleQueue[Window](), min(engine.pool.size, len(windows))
    for window in windows:
        waiting.put(window)

    def on_decoded(window: Window, emitted: Sequence[Emission]) -> None:
        results.put(window, Decoded(tuple(emitted)))
        context.stats.add_decoding(DecodingCounts(len(emitted), len(emitted)))

    def next_request() -> Request | None:
        try:
            window = waiting.get_nowait()
        except queue.Empty:
            return None
        terms = context.settings_of(window).decode.glossary
        glossary = load_glossary(terms) if terms else None
        features, language = context.get(ENCODE, window), language_of(context, window).code
        return Request(features, partial(on_decoded, window), glossary, language)

    size = min(context.settings_of(windows[0]).decode.batch_size, -(-len(windows) // lanes))
    engine.pool.map(lambda _: engine.transducer().run(next_request, size), range(lanes))
