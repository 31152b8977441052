"""Whisper's chain of stages, and how its results become text."""

from collections.abc import Callable

from tapemill.configs.settings import Settings
from tapemill.runtime.context import RunContext
from tapemill.stages.joins import is_usually_capitalised
from tapemill.stages.recogniser import Aligner, Recogniser, WindowText
from tapemill.stages.whisper.align import ALIGN
from tapemill.stages.whisper.aligner import ForcedAligner
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.whisper.encode import ENCODE
from tapemill.stages.whisper.engines import check_names, engine_of, engines
from tapemill.stages.whisper.language import LANGUAGE, language_of, surrounding_language
from tapemill.stages.whisper.mel import MEL
from tapemill.stages.whisper.postprocess.stage import POSTPROCESS
from tapemill.stages.whisper.second_pass import window_words
from tapemill.stages.whisper.segments import make_segments
from tapemill.stages.windows import retry_window
from tapemill.types import Channel, Window


class Whisper(Recogniser):
    stages = (MEL, ENCODE, LANGUAGE, DECODE, ALIGN, POSTPROCESS)

    def serves(self, settings: Settings) -> bool:
        return True

    def read(self, context: RunContext, window: Window) -> WindowText:
        found = window_words(context, window)
        segments = make_segments(found, window.spans, context.settings_of(window))
        missed = [span for gap in found.missed for span in retry_window(window, gap).spans]
        if not segments:
            return WindowText(segments, missed)
        encode = engine_of(context, window).checkpoint.tokenizer.encode
        is_name = is_usually_capitalised(segments[0].words[0].text, encode)
        return WindowText(segments, missed, _probabilities(context, window), is_name)

    def aligner(
        self, context: RunContext, channel: Channel, language_of: Callable[[Window], str]
    ) -> Aligner:
        return ForcedAligner(context, channel, language_of)

    def language(self, context: RunContext, window: Window) -> str:
        return surrounding_language(context, window).code

    def check(self, settings: Settings) -> None:
        check_names(settings)

    def prepare(self, context: RunContext, settings: Settings) -> None:
        engines(context).engine(settings).prepare()


WHISPER = Whisper()


def _probabilities(context: RunContext, window: Window) -> dict[str, float | None]:
    """Returns those of the languages of a window and of its retries, by code."""
    own = language_of(context, window)
    retries = (_probabilities(context, retry) for retry in POSTPROCESS.windows(context, window))
    return {code: p for each in retries for code, p in each.items()} | {own.code: own.probability}
