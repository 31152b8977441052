"""The `language` stage scores the languages in a few windows of each channel, called probes.

A channel's language is the one given in the settings, or the vote of its probes. A window keeps to
that language, unless its own scores clearly show another.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tapemill.configs.languages import CODES, are_confusable
from tapemill.model.whisper.decoding.language import Language, LanguageProbs, detect, vote
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem, KeyPendingError, Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.whisper.encode import ENCODE, load_slot
from tapemill.stages.whisper.engines import by_engine, engine_of
from tapemill.stages.windows import SPEECH_PROBES
from tapemill.types import SAMPLE_RATE, Recording, Window

SHORTEST_SWITCH = 4 * SAMPLE_RATE  # a name or a short phrase in another language is no switch

# The probability that a window's own language needs, to differ from that of its surroundings.
_SURE = {"auto": 0.8, "window": 0.7}
# A window may hold a second language if one has this probability, and so many times any third's.
_MIXED, _STANDS_OUT = 0.04, 3


class LanguageStage(Stage[Window, LanguageProbs]):
    name = "language"
    version = 3
    unit = Window
    needs = (ENCODE,)
    storage = RecordStorage("language", rank=70, memoize=True, record=LanguageProbs)

    def fingerprint(self, context: RunContext, probe: Window) -> object:
        return engine_of(context, probe).checkpoint.digests.decoder

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return len(_candidates(context, recording)) > 1

    def select(self, context: RunContext, window: Window) -> Sequence[Window]:
        return _windows_to_probe(context, window)

    def output_key(self, context: RunContext, window: Window) -> object:
        """Returns the language itself, so that giving it and detecting it lead to the same keys."""
        if missing_probes(context, window):
            raise KeyPendingError
        return language_of(context, window).code

    def compute(
        self, context: RunContext, probes: Sequence[Window], results: Results[Window, LanguageProbs]
    ) -> None:
        def score(probe: Window) -> LanguageProbs:
            return detect(engine_of(context, probe), load_slot(context, probe))

        for engine, own in by_engine(context, probes):
            results.map(score, own, pool=engine)


LANGUAGE = LanguageStage()


def language_of(context: RunContext, window: Window) -> Language:
    """Returns the window's language, and detects it first if its probes are not in the cache."""
    scope = context.settings_of(window).decode.language_scope
    if not _has_own_say(context, window):
        return surrounding_language(context, window)
    probs = context.get(LANGUAGE, window)
    own = vote([probs], [1], _candidates(context, window))
    sure = probs.speech_scores.holds_speech and (own.probability or 0) >= _SURE[scope]
    if sure and scope == "window":
        return own
    around = surrounding_language(context, window)
    return own if sure and not are_confusable(own.code, around.code) else around


def surrounding_language(context: RunContext, window: Window) -> Language:
    """Returns the language of the window's channel, or for a retry that of its whole window."""
    if len(candidates := _candidates(context, window)) == 1:
        return Language(candidates[0], None)
    if window.whole:
        return language_of(context, window.whole)
    probes = _channel_probes(window, partial(context.get, LANGUAGE))
    scored = [(context.get(LANGUAGE, probe), probe.samples) for probe in probes]
    scored = [each for each in scored if each[0].speech_scores.holds_speech] or scored
    return vote([probs for probs, _ in scored], [length for _, length in scored], candidates)


def follows_switches(context: RunContext, window: Window) -> bool:
    """Says whether stretches of the window may be retried in another language."""
    scope = context.settings_of(window).decode.language_scope
    return scope == "auto" and _has_own_say(context, window)


def is_mixed(context: RunContext, window: Window, language: str) -> bool:
    """Says whether one other language stands out in a window that was decoded in `language`."""
    probs, candidates = context.get(LANGUAGE, window), _candidates(context, window)
    others = (
        probability
        for code, probability in zip(CODES, probs.probabilities, strict=False)
        if code in candidates and not are_confusable(code, language)
    )
    second, third, *_ = sorted([*others, 0, 0], reverse=True)
    return probs.speech_scores.holds_speech and second >= max(_MIXED, _STANDS_OUT * third)


def missing_probes(context: RunContext, window: Window) -> list[Window]:
    """Returns the probes that must be scored before the window's language is known."""
    probes = LANGUAGE.select(context, window) if LANGUAGE.enabled(context, window.recording) else ()
    return [probe for probe in probes if context.peek(LANGUAGE, probe) is None]


def awaits_only_itself(context: RunContext, window: Window) -> bool:
    """Says whether the window's own scores are all that its language still depends on."""
    return [probe.key for probe in missing_probes(context, window)] == [window.key]


def needed_beforehand(context: RunContext, window: Window) -> list[Window]:
    """Returns windows whose probes are those of `window`, less what its own slot can score."""
    if window.whole or [probe.key for probe in window.probes] == [window.key]:
        return []
    return [replace(window.probes[0], probes=window.probes)]


def _windows_to_probe(context: RunContext, window: Window) -> list[Window]:
    if window.whole:
        probes = _windows_to_probe(context, window.whole)
    else:
        probes = _channel_probes(window, partial(context.peek, LANGUAGE))
    if _has_own_say(context, window) and window.key not in [probe.key for probe in probes]:
        probes.append(window)
    return probes


def _channel_probes(window: Window, read: Callable[[Window], LanguageProbs | None]) -> list[Window]:
    """Returns the first probes that include enough with speech. An unscored one counts as speech.

    If no probe holds speech, the window itself is one too.
    """
    probes, with_speech = [], 0
    for probe in window.probes:
        if with_speech < SPEECH_PROBES:
            probes.append(probe)
            probs = read(probe)
            with_speech += probs is None or probs.speech_scores.holds_speech
    return probes if with_speech else [*(each for each in probes if each.key != window.key), window]


def _has_own_say(context: RunContext, window: Window) -> bool:
    """Says whether the window may have another language than its surroundings."""
    scope = context.settings_of(window).decode.language_scope
    long_enough = scope == "window" or (scope == "auto" and window.samples >= SHORTEST_SWITCH)
    return long_enough and len(_candidates(context, window)) > 1


def _candidates(context: RunContext, item: AnyItem) -> Sequence[str]:
    settings = context.settings_of(item)
    return settings.decode.language or engine_of(context, item).checkpoint.tokenizer.languages
