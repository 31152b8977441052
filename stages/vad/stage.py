"""The `vad` stage finds the regions of a channel that are put to the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tapemill.configs.settings import Settings
from tapemill.model.loudness import frame_energies
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import AUDIO, SAMPLES, blocks
from tapemill.stages.segmentation import CHUNKS, SEGMENTATION, sections
from tapemill.stages.vad import energy, pyannote, silero
from tapemill.stages.vad.padding import within_clips
from tapemill.types import Recording, Span


@dataclass(frozen=True)
class VadResult:
    regions: tuple[Span, ...]
    changes: tuple[int, ...] | None = None  # of speaker, if the method tells voices apart


class VadStage(Stage[Recording, VadResult]):
    name = "vad"
    version = 2
    unit = Recording
    needs = (AUDIO, SEGMENTATION)
    settings = ("vad.method", "vad.clips", "vad.margin_db", "vad.padding", "vad.min_silence")
    storage = RecordStorage("vad", rank=50, record=VadResult)
    reads = (SAMPLES, CHUNKS)

    def fingerprint(self, context: RunContext, channel: Recording) -> object:
        return _weights_digest(context.settings_of(channel))

    def check(self, context: RunContext, settings: Settings) -> None:
        _weights_digest(settings)

    def compute(
        self,
        context: RunContext,
        channels: Sequence[Recording],
        results: Results[Recording, VadResult],
    ) -> None:
        results.map(partial(_find_regions, context), channels)


VAD = VadStage()


def _weights_digest(settings: Settings) -> str | None:
    return silero.identity(settings.vad) if settings.vad.method == "silero" else None


def _find_regions(context: RunContext, channel: Recording) -> VadResult:
    chosen, length = context.settings_of(channel).vad, context.get(AUDIO, channel).samples
    regions: tuple[Span, ...] = ((0, length),)
    changes = None
    if chosen.method == "silero":
        regions = silero.find_regions(blocks(context, channel), length, chosen)
    elif chosen.method == "energy":
        regions = energy.find_regions(frame_energies(blocks(context, channel)), length, chosen)
    elif chosen.method == "pyannote":
        energies, heard = frame_energies(blocks(context, channel)), sections(context, channel)
        regions, changes = pyannote.find_regions(heard, energies, length, chosen)
    return VadResult(within_clips(regions, chosen.clips, length), changes)
