"""The `decode` stage runs Whisper's decoder on a window's features, for its tokens and scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from tapemill.configs.settings import Settings
from tapemill.model.whisper.decoding.batch import decode
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.model.whisper.decoding.glossary import prompt_and_glossary
from tapemill.model.whisper.decoding.language import detect
from tapemill.model.whisper.decoding.slots import DecodingRequest
from tapemill.model.whisper.decoding.speech_scores import SpeechScores
from tapemill.model.whisper.engine import DecoderSlot, Engine, Features
from tapemill.model.whisper.loading import check_settings
from tapemill.runtime.context import RunContext
from tapemill.runtime.plan import find_missing
from tapemill.runtime.stage import AnyStage, Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.whisper.encode import ENCODE
from tapemill.stages.whisper.engines import DraftWindow, engine_of, engines
from tapemill.stages.whisper.language import (
    LANGUAGE,
    awaits_only_itself,
    language_of,
    needed_beforehand,
    surrounding_language,
)
from tapemill.stages.windows import is_too_long, may_retry
from tapemill.types import DecodingCounts, Overrides, Window

if TYPE_CHECKING:
    from tapemill.stages.whisper.align import AlignStage

# These reach the decoder with each window, so windows that differ in them can share a batch.
_OWN_TO_A_WINDOW = ("decode.language", "decode.glossary", "decode.prompt")
_NOT_DECODED = DecodingResult((), (), 0, SpeechScores(0), 0, 0, finished=True, repetitive=False)


@dataclass(frozen=True)
class DecodedText:
    tokens: tuple[int, ...]  # text, and perhaps timestamps
    language: str


@dataclass(frozen=True)
class DecodedWindow:
    text: DecodedText
    result: DecodingResult  # how the decoder came by it, with its scores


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
    storage = RecordStorage("decode", rank=90, record=DecodedWindow, cost=0.25)
    align: "AlignStage"  # it needs this stage, so its own module sets it

    @property
    def byproducts(self) -> tuple[AnyStage, ...]:  # type: ignore[override]
        """Both use the cross-attention keys and values that decoding has projected anyway."""
        return LANGUAGE, self.align

    def fingerprint(self, context: RunContext, window: Window) -> object:
        decoder = engine_of(context, window).checkpoint.digests.decoder
        settings = context.settings_of(window)
        if window.spans and is_too_long(window, settings, language_of(context, window).code):
            return "in pieces"
        return decoder, may_retry(window, settings)

    def check(self, context: RunContext, settings: Settings) -> None:
        chosen = settings.decode
        if chosen.language or chosen.prompt or chosen.task != "transcribe":
            check_settings(settings.model.name, engines(context).tokenizer(settings), chosen)
        engines(context).drafts(settings).check()

    def inputs(
        self, context: RunContext, need: AnyStage, windows: Sequence[Window]
    ) -> Sequence[Window]:
        """Adds the draft model's features, and leaves out the languages that it detects itself."""
        found: list[Window] = []
        for _, (draft, _), group in _batches(context, windows):
            if need is ENCODE:
                found += [*group, *(DraftWindow.of(window, draft) for window in group if draft)]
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
        for settings, (draft, objection), group in _batches(context, windows):
            by_draft: defaultdict[str | None, list[DecodingRequest]] = defaultdict(list)
            selector = engines(context).drafts(settings)
            # The longest go first, so that the batch does not end with one of them running alone.
            for window in sorted(group, key=lambda window: -window.samples):
                suits = draft and selector.suits(surrounding_language(context, window).code)
                own = draft if suits else None
                by_draft[own].append(_request(context, window, own, results))
            for own, requests in by_draft.items():
                if note := _draft_note(settings, group, own, objection or selector.only_english):
                    context.stats.drafts.add(note)
                drafter = engines(context).engine(settings, own) if own else None
                decode(engines(context).engine(settings), requests, settings.decode, drafter)


DECODE = DecodeStage()


def _request(
    context: RunContext, window: Window, draft: str | None, results: Results[Window, DecodedWindow]
) -> DecodingRequest:
    target = engine_of(context, window)

    def features(engine: Engine) -> Features:
        return context.get(
            ENCODE, DraftWindow.of(window, draft) if draft and engine is not target else window
        )

    def choose_language(slot: DecoderSlot) -> str | None:
        if awaits_only_itself(context, window):
            results.put_byproduct(LANGUAGE, window, lambda: detect(target, slot), target.lanes)
            if context.peek(DECODE, window):  # its key is known only now
                return None
        language = language_of(context, window).code
        if not is_too_long(window, context.settings_of(window), language):
            return language
        on_decoded(_NOT_DECODED, DecodingCounts(), slot)  # its pieces will be
        return None

    def on_decoded(result: DecodingResult, counts: DecodingCounts, slot: DecoderSlot) -> None:
        text = DecodedText(result.tokens, language_of(context, window).code)
        results.put(window, decoded := DecodedWindow(text, result))
        context.stats.add_decoding(counts)
        align = partial(DECODE.align.from_slot, context, window, decoded, slot)
        results.put_byproduct(DECODE.align, window, align, target.lanes)

    settings = context.settings_of(window)
    prompt, glossary = prompt_and_glossary(target.checkpoint.tokenizer, settings.decode)
    # The speech after a loop needs a retry, which in a translation cannot tell where to begin.
    stop = may_retry(window, settings) and settings.decode.task != "translate"
    return DecodingRequest(
        window.key, window.seconds, choose_language, prompt, features, on_decoded, stop, glossary
    )


def _batches(
    context: RunContext, windows: Sequence[Window]
) -> Iterator[tuple[Settings, tuple[str | None, str | None], list[Window]]]:
    """Yields the windows that can share a batch, with their settings and choice of draft."""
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


def _choose_draft(
    context: RunContext, settings: Settings, windows: Sequence[Window]
) -> tuple[str | None, str | None]:
    """Returns either the draft for these windows, or a clause on why they have none."""
    selector, redo = engines(context).drafts(settings), context.selection.redo
    if objection := selector.objection([window.seconds for window in windows]):
        return None, objection
    # `--from decode` promises to encode nothing, so `auto` then drafts only from cached features.
    if settings.model.draft == "auto" and redo and ENCODE not in redo:
        drafted = (DraftWindow.of(window, selector.name) for window in windows)
        if find_missing(context, ENCODE, drafted):
            return None, "--from encodes nothing, and the draft's features were not in the cache"
    return selector.name, None


def _draft_note(
    settings: Settings, windows: Sequence[Window], used: str | None, objection: str
) -> str | None:
    """Returns a sentence on a draft that was asked for: which one was used, or why none was."""
    if (asked := settings.model.draft) == "none" or "model.draft" in settings.unset():
        return None
    if used:
        why = "it speeds up this model on this CPU" if asked == "auto" else f"--draft is {asked}"
        return f"The draft model was {used}, because {why}."
    if all(window.whole for window in windows):
        return None
    return f"Some windows had no draft, because {objection}."
