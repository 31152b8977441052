"""The `align` stage finds when each token of a window is spoken, by DTW over cross-attention."""

from collections.abc import Sequence

from tapemill.model.whisper.alignment import Alignment, align
from tapemill.model.whisper.engine import DecoderSlot
from tapemill.model.whisper.shapes import FRAME_SAMPLES
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.whisper.encode import ENCODE, load_slot
from tapemill.types import Recording, Window, WindowText


class AlignStage(Stage[Window, Alignment]):
    name = "align"
    version = 2
    unit = Window
    needs = (ENCODE, DECODE)
    settings = ("align.median_width",)
    storage = RecordStorage("align", rank=80, record=Alignment)
    progress_share = 0.03

    def fingerprint(self, context: RunContext, window: Window) -> object:
        return context.engine(window).checkpoint.alignment_heads

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return context.settings_of(recording).align.enabled

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, Alignment]
    ) -> None:
        def align_window(window: Window) -> Alignment:
            text = context.get(DECODE, window).text  # first, as computing it may take the slot
            return align_text(context, window, text, load_slot(context, window))

        results.map(align_window, windows)

    def from_slot(self, context: RunContext, window: Window, slot: DecoderSlot) -> Alignment:
        return align_text(context, window, context.get(DECODE, window).text, slot)


ALIGN = AlignStage()


def align_text(
    context: RunContext, window: Window, text: WindowText, slot: DecoderSlot
) -> Alignment:
    """Aligns any text with the window that the slot holds."""
    engine, settings = context.engine(window), context.settings_of(window)
    tokenizer = engine.checkpoint.tokenizer
    if not (tokens := [token for token in text.tokens if token < tokenizer.eot]):
        return Alignment((0,), (), (0.0,), (0.0,))
    return align(
        engine,
        slot,
        tokenizer.sot_sequence(text.language, settings.decode.task),
        tokens,
        frames=max(window.samples // FRAME_SAMPLES, 1),
        median_width=settings.align.median_width,
    )
