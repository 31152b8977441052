"""The state of a window while it is in the decode loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.fallback import (
    DecodingResult,
    TemperatureFallback,
    uniform_draw,
)
from tapemill.model.whisper.decoding.searches import Hypothesis, start_search
from tapemill.model.whisper.engine import DecoderSlot, Engine, Features
from tapemill.model.whisper.shapes import POSITIONS
from tapemill.model.whisper.tokenizer import Tokenizer
from tapemill.text.glossary import Glossary
from tapemill.types import DecodingCounts

MAX_PROMPT_TOKENS = POSITIONS // 2 - 1  # the most that Whisper was trained with


@dataclass(frozen=True)
class DecodingRequest:
    """One window to decode. Its callables run on the engine's threads."""

    key: str  # seeds the random draws
    seconds: float
    # Returns the language, which it may detect from the slot, or None to withdraw the request.
    language: Callable[[DecoderSlot], str | None]
    context: str  # the glossary and the prompt, which go before the SOT sequence
    features: Callable[[Engine], Features]  # called with the target, and with the draft if any
    on_decoded: Callable[[DecodingResult, DecodingCounts, DecoderSlot], None]
    # The caller decodes skipped speech separately, so the text before a loop may be the result.
    stop_at_loop: bool = False
    glossary: Glossary | None = None  # one that is too long for the context


def context_tokens(tokenizer: Tokenizer, prompt: str) -> list[int]:
    return tokenizer.encode(" " + prompt.strip()) if prompt.strip() else []


def prompt_tokens(
    tokenizer: Tokenizer, settings: DecodeSettings, language: str, text: str
) -> list[int]:
    context = context_tokens(tokenizer, text)
    return [
        *([tokenizer.sot_prev, *context] if context else []),
        *tokenizer.sot_sequence(language, settings.task),
        *([] if settings.timestamps else [tokenizer.no_timestamps]),
    ]


class WindowState:
    """One window in a batch, with its prompt, its fallback and the current attempt's search."""

    def __init__(
        self,
        request: DecodingRequest,
        language: str,
        prompt: list[int],
        fallback: TemperatureFallback,
        settings: DecodeSettings,
        tokenizer: Tokenizer,
    ) -> None:
        self.request, self.language, self.prompt = request, language, prompt
        self.fallback = fallback
        self._settings, self._eot = settings, tokenizer.eot
        self.counts = DecodingCounts()
        self.start_attempt()

    def start_attempt(self) -> None:
        """Starts the search of the next attempt."""
        max_tokens = POSITIONS - len(self.prompt)
        self.search = start_search(self._settings, self.fallback.temperature, self._eot, max_tokens)


@dataclass(frozen=True)
class HypothesisRow:
    """A live hypothesis, and its place in the batch during one round."""

    number: int  # among the decoder's rows
    slot: WindowState
    index: int  # among the slot's hypotheses
    hypothesis: Hypothesis
    sequence: Sequence[int]  # the prompt and the tokens so far

    def uniform_draw(self, offset: int) -> float:
        position = len(self.hypothesis.tokens) + offset
        return uniform_draw(self.slot.request.key, self.slot.fallback.attempt, self.index, position)
