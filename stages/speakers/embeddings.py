"""The `embeddings` stage cuts a channel's speech into pieces of one voice, and embeds each."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from tapemill.configs.errors import NotDownloadedError
from tapemill.configs.settings import Settings
from tapemill.model.speakers.networks import (
    EMBEDDING,
    SEGMENTATION,
    Model,
    Network,
    check_installed,
)
from tapemill.model.speakers.pieces import Pieces, find_pieces
from tapemill.runtime.cache import Cache, Key
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem, Results, Stage
from tapemill.runtime.storage import Storage
from tapemill.stages.audio.stage import AUDIO, SAMPLES, samples
from tapemill.stages.vad.stage import within_clips
from tapemill.threads import shared_pool
from tapemill.types import SAMPLE_RATE, Recording, Span

_SECTION = 300 * SAMPLE_RATE  # the most that a thread holds at a time


@dataclass(frozen=True, eq=False)
class PieceStorage(Storage[Pieces]):
    """Stores a row for each piece."""

    def read(self, cache: Cache, key: Key) -> Pieces | None:
        if not (batches := cache.read(self.kind, key, [0])):
            return None
        arrays = {
            name: column.flatten().to_numpy().reshape(len(column), column.type.list_size)
            for name, column in zip(batches[0].schema.names, batches[0].columns, strict=True)
        }
        return Pieces(**arrays | {"seconds": arrays["seconds"][:, 0]})

    def write(self, cache: Cache, key: Key, result: Pieces) -> None:
        batch = pa.record_batch(
            {
                name: pa.FixedSizeListArray.from_arrays(array.ravel(), math.prod(array.shape[1:]))
                for name, array in result.columns().items()
            }
        )
        with cache.writer(self.kind, key, batch.schema) as append:
            append(batch)


class EmbeddingsStage(Stage[Recording, Pieces]):
    name = "embeddings"
    version = 1
    unit = Recording
    needs = (AUDIO,)
    settings = ("vad.clips",)
    storage = PieceStorage("embeddings", rank=80)
    reads = (SAMPLES,)

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return context.settings_of(recording).speakers.diarize

    def check(self, context: RunContext, settings: Settings) -> None:
        if (chosen := settings.speakers).diarize:
            check_installed()
            _network(context, EMBEDDING, chosen.embedding_model)
            _network(context, SEGMENTATION, chosen.segmentation_model)

    def fingerprint(self, context: RunContext, channel: Recording) -> object:
        settings = context.settings_of(channel)
        return (
            SEGMENTATION.identity(settings.speakers.segmentation_model),
            EMBEDDING.identity(settings.speakers.embedding_model),
            settings.vad.method == "none",  # which leaves the level uncorrected
        )

    def output_key(self, context: RunContext, item: AnyItem) -> object:
        """Returns the first channel's key, as the same content and settings decide the others."""
        return super().output_key(context, context.channels(item.recording)[0])

    def compute(
        self,
        context: RunContext,
        channels: Sequence[Recording],
        results: Results[Recording, Pieces],
    ) -> None:
        results.map(partial(_embed, context), channels)


EMBEDDINGS = EmbeddingsStage()


def _network(context: RunContext, kind: Network[Model], name: str) -> Model:
    if context.cache.read_only and not kind.is_local(name):  # a dry run downloads nothing
        raise NotDownloadedError(f"Model {name} is not on this machine yet.")
    return kind.load(name)


def _embed(context: RunContext, channel: Recording) -> Pieces:
    settings, pool = context.settings_of(channel), shared_pool(context.threads)
    segmenter = _network(context, SEGMENTATION, settings.speakers.segmentation_model)
    embedder = _network(context, EMBEDDING, settings.speakers.embedding_model)

    def pieces_of(section: Span | None) -> Pieces:
        sound = samples(context, channel, [section]) if section else np.zeros(0, np.float32)
        return find_pieces(sound, section[0] if section else 0, segmenter, embedder, pool)

    length, sections = context.get(AUDIO, channel).samples, list[Span]()
    for start, end in within_clips(((0, length),), settings.vad.clips, length):
        edges = np.linspace(start, end, math.ceil((end - start) / _SECTION) + 1, dtype=int)
        sections += itertools.pairwise(edges.tolist())
    return Pieces.join(pool.map(pieces_of, sections or [None]))
