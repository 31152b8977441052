"""The `decode` stage runs Whisper's decoder on a window's features, for its tokens and scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tapemill.configs.settings import Settings
from tapemill.model.whisper.decoding.batch import decode
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.model.whisper.decoding.slots import DecodingRequest
from tapemill.model.whisper.engine import DecoderSlot, Engine, Features
from tapemill.model.whisper.loading import check_settings
from tapemill.runtime.context import RunContext
from tapemill.runtime.plan import find_missing
from tapemill.runtime.stage import AnyStage, Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.whisper.encode import ENCODE
from tapemill.stages.whisper.language import (
    LANGUAGE,
    awaits_only_itself,
    language_of,
    needed_beforehand,
    surrounding_language,
)
from tapemill.stages.windows import may_retry
from tapemill.types import DecodingCounts, Overrides, Window, WindowText

# These reach the decoder with each window, so windows that differ in them can share a batch.
_OWN_TO_A_WINDOW = ("decode.language", "decode.glossary", "decode.prompt")


@dataclass(frozen=True)
class DecodedWindow:
    text: WindowText
    result: DecodingResult  # the model's own text, with its scores


class DecodeStage(Stage[Window, DecodedWindow]):
    name = "decode"
    version = 4
    unit = Window
    needs = (ENCODE, LANGUAGE)
    settings = (
        "decode.task",
        "decode.prompt",
        "decode.glossary",
        "decode.timestamps",
        "decode.beam_size",
        "decode.patience",
        "decode.length_penalty",
        "decode.best_of",
        "decode.temperatures",
        "decode.logprob_threshold",
        "decode.compression_ratio_threshold",
        "decode.no_speech_threshold",
    )
    storage = RecordStorage("decode", rank=90, record=DecodedWindow)
    # Both use the cross-attention keys and values that decoding has projected anyway.
    byproducts = ("language", "align")
    progress_share = 0.25

    def fingerprint(self, context: RunContext, window: Window) -> object:
        decoder = context.engine(window).checkpoint.digests.decoder
        return decoder, may_retry(window, context.settings_of(window))

    def check(self, context: RunContext, settings: Settings) -> None:
        chosen = settings.decode
        if chosen.language or chosen.context or chosen.task != "transcribe":
            check_settings(settings.model.name, context.models.tokenizer(settings), chosen)
        context.models.drafts(settings).check()

    def inputs(
        self, context: RunContext, need: AnyStage, windows: Sequence[Window]
    ) -> Sequence[Window]:
        """Adds the draft model's features, and leaves out the languages that it detects itself."""
        found: list[Window] = []
        for _, draft, group in _batches(context, windows):
            if need is ENCODE:
                found += [*group, *(replace(window, draft=draft) for window in group if draft)]
            else:
                for window in group:  # the choice of a draft may depend on the channel's language
                    found += needed_beforehand(context, window) or [window] * bool(draft)
        return found

    def compute(
        self,
        context: RunContext,
        windows: Sequence[Window],
        results: Results[Window, DecodedWindow],
    ) -> None:
        for settings, draft, group in _batches(context, windows):
            by_draft: defaultdict[str | None, list[DecodingRequest]] = defaultdict(list)
            selector = context.models.drafts(settings)
            # The longest go first, so that the batch does not end with one of them running alone.
            for window in sorted(group, key=lambda window: -window.samples):
                suits = draft and selector.suits(surrounding_language(context, window).code)
                own = draft if suits else None
                by_draft[own].append(_request(context, window, own, results))
            for own, requests in by_draft.items():
                if note := _draft_note(context, settings, group, draft, own):
                    context.stats.drafts.add(note)
                drafter = context.models.engine(settings, own) if own else None
                decode(context.models.engine(settings), requests, settings.decode, drafter)


DECODE = DecodeStage()


def _request(
    context: RunContext, window: Window, draft: str | None, results: Results[Window, DecodedWindow]
) -> DecodingRequest:
    def features(engine: Engine) -> Features:
        is_target = engine is context.engine(window)
        return context.get(ENCODE, window if is_target else replace(window, draft=draft))

    def choose_language(slot: DecoderSlot) -> str | None:
        if awaits_only_itself(context, window):
            results.put_byproduct("language", window, slot)
            if context.peek(DECODE, window):  # its key is known only now
                return None
        return language_of(context, window).code

    def on_decoded(result: DecodingResult, counts: DecodingCounts, slot: DecoderSlot) -> None:
        text = WindowText(result.tokens, language_of(context, window).code, "model")
        results.put(window, DecodedWindow(text, result))
        context.stats.add_decoding(counts)
        results.put_byproduct("align", window, slot)

    settings = context.settings_of(window)
    prompt = settings.decode.context
    # The speech after a loop needs a retry, which in a translation cannot tell where to begin.
    stop = may_retry(window, settings) and settings.decode.task != "translate"
    return DecodingRequest(
        window.key,
        window.seconds,
        choose_language,
        prompt,
        features,
        on_decoded,
        stop,
        window.earlier_text,
    )


def _batches(
    context: RunContext, windows: Sequence[Window]
) -> Iterator[tuple[Settings, str | None, list[Window]]]:
    """Yields the windows that can share a batch, with their settings and their draft, if any."""
    groups: defaultdict[Overrides, list[Window]] = defaultdict(list)
    for window in windows:
        shared = tuple(
            (key, value)
            for key, value in window.recording.overrides
            if key.startswith(("model.", "engine.", "decode.")) and key not in _OWN_TO_A_WINDOW
        )
        groups[shared].append(window)
    for overrides, group in groups.items():
        settings = context.settings.overridden(overrides)
        yield settings, _choose_draft(context, settings, group), group


def _have_earlier_text(windows: Sequence[Window]) -> bool:
    return 2 * sum(bool(window.earlier_text) for window in windows) > len(windows)


def _draft_note(
    context: RunContext,
    settings: Settings,
    windows: Sequence[Window],
    chosen: str | None,
    used: str | None,
) -> str | None:
    """Returns a sentence on the draft that was used, or on one that was asked for and was not."""
    asked, selector = settings.model.draft, context.models.drafts(settings)
    if used:
        why = "it speeds up this model on this CPU" if asked == "auto" else f"--draft is {asked}"
        return f"The draft model was {used}, because {why}."
    if any(window.earlier_text for window in windows):
        return "The draft was the earlier transcript, which needs no second model."
    if asked == "none" or "model.draft" in settings.unset() or all(w.whole for w in windows):
        return None
    objection = (
        selector.only_english if chosen else selector.objection([w.seconds for w in windows])
    )
    why = objection or "--from encodes nothing, and the draft's features were not in the cache"
    return f"Some windows had no draft, because {why}."


def _choose_draft(context: RunContext, settings: Settings, windows: Sequence[Window]) -> str | None:
    if _have_earlier_text(windows):
        return None
    draft = context.models.drafts(settings).choose([window.seconds for window in windows])
    redo = context.selection.redo
    # `--from decode` promises to encode nothing, so `auto` then drafts only from cached features.
    if draft and settings.model.draft == "auto" and redo and ENCODE not in redo:
        drafted = (replace(window, draft=draft) for window in windows)
        return None if find_missing(context, ENCODE, drafted) else draft
    return draft
