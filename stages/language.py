"""The `language` stage scores the languages in a few windows of each channel, called probes.

A window's language is then the one given in the settings, or the vote of its channel's probes.
"""

from collections.abc import Callable, Sequence
from functools import partial

from tapemill.model.decoding.language import Language, LanguageProbs, detect, vote
from tapemill.model.engine import DecoderSlot
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem, KeyPendingError, Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.encode import ENCODE, load_slot
from tapemill.stages.windows import SPEECH_PROBES
from tapemill.types import Recording, Window

_SURE = 0.7  # the probability that a window's own language needs, to differ from its recording's


class LanguageStage(Stage[Window, LanguageProbs]):
    name = "language"
    version = 3
    unit = Window
    needs = (ENCODE,)
    storage = RecordStorage("language", rank=70, memoize=True, record=LanguageProbs)

    def fingerprint(self, context: RunContext, probe: Window) -> object:
        return context.engine(probe).checkpoint.digests.decoder

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return len(_candidates(context, recording)) > 1

    def select(self, context: RunContext, window: Window) -> Sequence[Window]:
        return _windows_to_probe(context, window, partial(context.peek, self))

    def output_key(self, context: RunContext, window: Window) -> object:
        """Returns the language itself, so that giving it and detecting it lead to the same keys."""
        if missing_probes(context, window):
            raise KeyPendingError
        return language_of(context, window).code

    def compute(
        self, context: RunContext, probes: Sequence[Window], results: Results[Window, LanguageProbs]
    ) -> None:
        results.map(lambda probe: self.from_slot(context, probe, load_slot(context, probe)), probes)

    def from_slot(self, context: RunContext, probe: Window, slot: DecoderSlot) -> LanguageProbs:
        return detect(context.engine(probe), slot)


LANGUAGE = LanguageStage()


def language_of(context: RunContext, window: Window) -> Language:
    """Returns the window's language, and detects it first if its probes are not in the cache."""
    if len(candidates := _candidates(context, window)) == 1:
        return Language(candidates[0], None)
    probes = _windows_to_probe(context, window, partial(context.get, LANGUAGE))
    scored = [(context.get(LANGUAGE, probe), probe.samples) for probe in probes]
    if _may_switch(context, window) and scored[-1][0].speech_scores.holds_speech:
        own = vote([scored[-1][0]], [1], candidates)
        if (own.probability or 0) >= _SURE:
            return own
    scored = [each for each in scored if each[0].speech_scores.holds_speech] or scored
    return vote([probs for probs, _ in scored], [length for _, length in scored], candidates)


def missing_probes(context: RunContext, window: Window) -> list[Window]:
    """Returns the probes that must be scored before the window's language is known."""
    probes = LANGUAGE.select(context, window) if LANGUAGE.enabled(context, window.recording) else ()
    return [probe for probe in probes if context.peek(LANGUAGE, probe) is None]


def awaits_only_itself(context: RunContext, window: Window) -> bool:
    """Says whether the window is its own only probe, as in a short clip, and is not scored yet."""
    if not missing_probes(context, window):
        return False
    return [probe.key for probe in LANGUAGE.select(context, window)] == [window.key]


def _windows_to_probe(
    context: RunContext, window: Window, read: Callable[[Window], LanguageProbs | None]
) -> list[Window]:
    """Returns the first probes that include enough with speech. An unscored one counts as speech.

    The window itself comes last if the language may switch, or if no probe holds speech.
    """
    probes, with_speech = [], 0
    for probe in window.probes:
        if with_speech < SPEECH_PROBES:
            probes.append(probe)
            probs = read(probe)
            with_speech += probs is None or probs.speech_scores.holds_speech
    if _may_switch(context, window) or not with_speech:
        return [*(probe for probe in probes if probe.key != window.key), window]
    return probes


def _may_switch(context: RunContext, window: Window) -> bool:
    return context.settings_of(window).decode.may_switch_language


def _candidates(context: RunContext, item: AnyItem) -> Sequence[str]:
    settings = context.settings_of(item)
    return settings.decode.language or context.engine(item).checkpoint.tokenizer.languages
