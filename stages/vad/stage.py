"""The `vad` stage finds the regions of sound in a channel's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tapemill.configs.settings import Settings
from tapemill.model.loudness import frame_energies
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import AUDIO, SAMPLES, blocks
from tapemill.stages.vad import energy, silero
from tapemill.types import SAMPLE_RATE, Recording, Span


@dataclass(frozen=True)
class VadResult:
    regions: tuple[Span, ...]


class VadStage(Stage[Recording, VadResult]):
    name = "vad"
    version = 2
    unit = Recording
    needs = (AUDIO,)
    settings = ("vad.method", "vad.clips", "vad.margin_db", "vad.padding", "vad.min_silence")
    storage = RecordStorage("vad", rank=50, record=VadResult)
    reads = (SAMPLES,)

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
    if chosen.method == "silero":
        regions = silero.find_regions(blocks(context, channel), length, chosen)
    elif chosen.method == "energy":
        regions = energy.find_regions(frame_energies(blocks(context, channel)), length, chosen)
    return VadResult(within_clips(regions, chosen.clips, length))


def within_clips(
    regions: tuple[Span, ...], clips: Sequence[float], length: int
) -> tuple[Span, ...]:
    """Returns the parts of the regions that lie within `vad.clips`."""
    edges = [*(round(time * SAMPLE_RATE) for time in clips or [0]), length]
    shared = (
        (max(start, first), min(end, last))
        for first, last in zip(edges[::2], edges[1::2], strict=False)
        for start, end in regions
    )
    return tuple((start, end) for start, end in shared if start < end)
