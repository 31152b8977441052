"""The `segmentation` stage runs pyannote's network over a channel, for `vad` and `embeddings`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tapemill.configs.errors import NotDownloadedError, RunError
from tapemill.configs.settings import Settings
from tapemill.model.speakers import networks
from tapemill.model.speakers.segmentation import CHUNK_FRAMES, CLASSES, Floats, even_chunks
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import ArrayStorage, RecordStorage
from tapemill.stages.audio.stage import AUDIO, SAMPLES, samples
from tapemill.stages.vad.padding import within_clips
from tapemill.threads import shared_pool
from tapemill.types import SAMPLE_RATE, Recording, Span

_SECTION = 300 * SAMPLE_RATE  # the most that is held at a time

CHUNKS = ArrayStorage("chunks", rank=45)  # a block of the network's output for each section


@dataclass(frozen=True)
class Sections:
    spans: tuple[Span, ...]


class SegmentationStage(Stage[Recording, Sections]):
    name = "segmentation"
    version = 1
    unit = Recording
    needs = (AUDIO,)
    settings = ("vad.clips",)
    storage = RecordStorage("segmentation", rank=44, record=Sections, attachments=(CHUNKS,))
    reads = (SAMPLES,)

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return _is_needed(context.settings_of(recording))

    def check(self, context: RunContext, settings: Settings) -> None:
        if _is_needed(settings):
            try:
                load_network(context, networks.SEGMENTATION, settings.speakers.segmentation_model)
            except networks.DownloadError as error:
                if settings.speakers.diarize:
                    raise
                raise RunError(f"{error} Or do without it: --set vad.method=energy.") from error

    def fingerprint(self, context: RunContext, channel: Recording) -> object:
        settings = context.settings_of(channel)
        weights = networks.SEGMENTATION.identity(settings.speakers.segmentation_model)
        return weights, settings.vad.method == "none"  # which leaves the level uncorrected

    def compute(
        self,
        context: RunContext,
        channels: Sequence[Recording],
        results: Results[Recording, Sections],
    ) -> None:
        results.map(partial(_segment, context), channels)


SEGMENTATION = SegmentationStage()


def load_network(
    context: RunContext, kind: networks.Network[networks.Model], name: str
) -> networks.Model:
    if context.cache.read_only and not kind.is_local(name):  # a dry run downloads nothing
        raise NotDownloadedError(f"Model {name} is not on this machine yet.")
    return kind.load(name)


def sections(context: RunContext, channel: Recording) -> Iterator[tuple[Span, Floats]]:
    """Yields each section of the channel, with the network's output for its even chunks."""
    for number, span in enumerate(context.get(SEGMENTATION, channel).spans):
        read = partial(CHUNKS.read_blocks, numbers=[number])
        (chunks,) = context.attachment(SEGMENTATION, channel, read)
        yield span, chunks.reshape(-1, CHUNK_FRAMES, len(CLASSES))


def _is_needed(settings: Settings) -> bool:
    return settings.vad.method == "pyannote" or settings.speakers.diarize


def _segment(context: RunContext, channel: Recording) -> Sections:
    settings, pool = context.settings_of(channel), shared_pool(context.threads)
    model = load_network(context, networks.SEGMENTATION, settings.speakers.segmentation_model)
    length, spans = context.get(AUDIO, channel).samples, list[Span]()
    for start, end in within_clips(((0, length),), settings.vad.clips, length):
        edges = np.linspace(start, end, math.ceil((end - start) / _SECTION) + 1, dtype=int)
        spans += itertools.pairwise(edges.tolist())
    key = context.key(SEGMENTATION, channel)
    with CHUNKS.block_writer(context.cache, key, np.float32) as append:
        for span in spans:
            append(even_chunks(model, samples(context, channel, [span]), pool))
    return Sections(tuple(spans))
