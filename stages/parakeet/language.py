"""Parakeet's `language` stage has a small Whisper model find each window's language.

Parakeet cannot be told a language, and does not say which one it wrote.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tapemill.configs.settings import Settings
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.parakeet.whisper_windows import detector_overrides, heard_with
from tapemill.stages.whisper import language as whisper
from tapemill.stages.whisper.encode import ENCODE
from tapemill.stages.whisper.engines import by_engine, engines
from tapemill.stages.windows import SPEECH_PROBES, WINDOWS
from tapemill.types import Recording, Window


@dataclass(frozen=True)
class WindowLanguage:
    code: str
    probability: float | None = None  # None when it was given
    of_channel: str | None = None  # None if the detector hears no speech in the window


class LanguageStage(Stage[Window, WindowLanguage]):
    name = "language"
    unit = Window
    needs = (WINDOWS,)
    settings = ("decode.language", "decode.language_scope")
    storage = RecordStorage("parakeet_language", rank=71, memoize=True, record=WindowLanguage)

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return len(context.settings_of(recording).decode.language) != 1

    def check(self, context: RunContext, settings: Settings) -> None:
        if len(settings.decode.language) != 1:
            engines(context).engine(settings.overridden(detector_overrides()))

    def fingerprint(self, context: RunContext, window: Window) -> object:
        heard = heard_with(window, detector_overrides())
        detector = [(s.version, s.fingerprint(context, heard)) for s in (ENCODE, whisper.LANGUAGE)]
        return detector, [probe.key for probe in window.probes]

    def compute(
        self,
        context: RunContext,
        windows: Sequence[Window],
        results: Results[Window, WindowLanguage],
    ) -> None:
        heard = {window: heard_with(window, detector_overrides()) for window in windows}
        for engine, own in by_engine(context, list(heard.values())):
            # The probes go first, or every thread would score them for its own window.
            probes = {each.key: each for window in own for each in window.probes[:SPEECH_PROBES]}
            engine.map(partial(context.get, whisper.LANGUAGE), list(probes.values()))
            mine = [window for window in windows if heard[window] in own]
            results.map(lambda window: _detect(context, heard[window]), mine, pool=engine)


LANGUAGE = LanguageStage()


def language_of(context: RunContext, window: Window) -> WindowLanguage:
    if LANGUAGE.enabled(context, window.recording):
        return context.get(LANGUAGE, window)
    (given,) = context.settings_of(window).decode.language
    return WindowLanguage(given, of_channel=given)


def _detect(context: RunContext, heard: Window) -> WindowLanguage:
    own, around = whisper.language_of(context, heard), whisper.surrounding_language(context, heard)
    holds_speech = context.get(whisper.LANGUAGE, heard).speech_scores.holds_speech
    return WindowLanguage(own.code, own.probability, around.code if holds_speech else None)
