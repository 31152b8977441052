"""The `align` stage finds when each token of a window is spoken, by DTW over cross-attention."""

from collections.abc import Sequence

from tapemill.model.whisper.alignment import Alignment, align
from tapemill.model.whisper.engine import DecoderSlot
from tapemill.model.whisper.shapes import FRAME_SAMPLES
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.whisper.decode import DECODE, DecodedWindow
from tapemill.stages.whisper.encode import ENCODE, load_slot
from tapemill.stages.whisper.engines import by_engine, engine_of
from tapemill.types import Recording, Window


class AlignStage(Stage[Window, Alignment]):
    name = "align"
    version = 2
    unit = Window
    needs = (ENCODE, DECODE)
    settings = ("align.median_width",)
    storage = RecordStorage("align", rank=80, record=Alignment, cost=0.03)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        return engine_of(context, window).checkpoint.alignment_heads

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return context.settings_of(recording).align.enabled

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Alignment]
    ) -> None:
        def align_window(window: Window) -> Alignment:
            decoded = context.get(DECODE, window)  # first, as computing it may take the slot
            return self.from_slot(context, window, decoded, load_slot(context, window))

        for engine, own in by_engine(context, windows):
            results.map(align_window, own, pool=engine)

    def from_slot(
        self, context: RunContext, window: Window, decoded: DecodedWindow, slot: DecoderSlot
    ) -> Alignment:
        return align_tokens(context, window, decoded.text.tokens, decoded.text.language, slot)


ALIGN = DECODE.align = AlignStage()


def align_tokens(
    context: RunContext, window: Window, tokens: Sequence[int], language: str, slot: DecoderSlot
) -> Alignment:
    """Aligns any text with the window that the slot holds. Timestamp tokens are left out."""
    engine, settings = engine_of(context, window), context.settings_of(window)
    tokenizer = engine.checkpoint.tokenizer
    if not (tokens := [token for token in tokens if token < tokenizer.eot]):
        return Alignment((0,), (), (0.0,), (0.0,))
    return align(
        engine,
        slot,
        tokenizer.sot_sequence(language, settings.decode.task),
        tokens,
        frames=max(window.samples // FRAME_SAMPLES, 1),
        median_width=settings.align.median_width,
    )
