"""The `embeddings` stage cuts a channel's speech into pieces of one voice, and embeds each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from tapemill.configs.settings import Settings
from tapemill.model.speakers import networks
from tapemill.model.speakers.pieces import Pieces, find_pieces
from tapemill.model.speakers.segmentation import Floats, segment
from tapemill.runtime.cache import Cache, Key
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem, Results, Stage
from tapemill.runtime.storage import Storage
from tapemill.stages.audio.stage import SAMPLES, samples
from tapemill.stages.segmentation import CHUNKS, SEGMENTATION, load_network, sections
from tapemill.threads import shared_pool
from tapemill.types import Recording, Span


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
    version = 2
    unit = Recording
    needs = (SEGMENTATION,)
    storage = PieceStorage("embeddings", rank=80)
    reads = (SAMPLES, CHUNKS)

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return context.settings_of(recording).speakers.diarize

    def check(self, context: RunContext, settings: Settings) -> None:
        if (chosen := settings.speakers).diarize:
            networks.check_installed()
            load_network(context, networks.EMBEDDING, chosen.embedding_model)

    def fingerprint(self, context: RunContext, channel: Recording) -> object:
        return networks.EMBEDDING.identity(context.settings_of(channel).speakers.embedding_model)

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


def _embed(context: RunContext, channel: Recording) -> Pieces:
    chosen, pool = context.settings_of(channel).speakers, shared_pool(context.threads)
    segmenter = load_network(context, networks.SEGMENTATION, chosen.segmentation_model)
    embedder = load_network(context, networks.EMBEDDING, chosen.embedding_model)

    def pieces_of(span: Span, even: Floats) -> Pieces:
        sound = samples(context, channel, [span])
        return find_pieces(sound, span[0], segment(segmenter, sound, even, pool), embedder, pool)

    found = [pieces_of(*section) for section in sections(context, channel)]
    return Pieces.join(found) if found else Pieces.none(embedder.width)
