"""One window's attempts at rising temperatures, and the choice among them."""

import math
import zlib
from dataclasses import dataclass

import xxhash

from tapemill.configs.settings import DecodeSettings
from tapemill.model.decoding.searches import Hypothesis
from tapemill.model.decoding.speech_scores import SpeechScores
from tapemill.model.timing import count_letters
from tapemill.model.tokenizer import Tokenizer

_MOST_LETTERS = 20  # in a second of quick speech
_SURE = -0.6  # a mean log-probability
_PROSE = 2.0  # text without repeats seldom compresses more


@dataclass(frozen=True)
class DecodingResult:
    tokens: tuple[int, ...]  # text and timestamps, without the prompt and the end
    logprobs: tuple[float, ...]  # of each token
    avg_logprob: float  # of the tokens and the end
    speech_scores: SpeechScores
    compression_ratio: float
    temperature: float
    finished: bool  # the model ended it, not the limit on positions
    repetitive: bool  # a loop, as far as the text and the window's length can tell

    def doubtful(self, settings: DecodeSettings) -> bool:
        return (
            settings.logprob_threshold is not None and self.avg_logprob < settings.logprob_threshold
        )

    def silent(self, settings: DecodeSettings) -> bool:
        """Whether the model expects so little speech that another attempt would not find any."""
        limit = settings.no_speech_threshold
        if limit is None:
            return False
        return self.speech_scores.no_speech_prob > limit or self.speech_scores.holds_none


def compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))


def draw(key: str, attempt: int, hypothesis: int, position: int) -> float:
    """A number in [0, 1) that depends on nothing else, and is exact in float32."""
    bits = xxhash.xxh3_64_intdigest(f"{key} {attempt} {hypothesis} {position}".encode())
    return (bits >> 41) / 2**23


class TemperatureFallback:
    def __init__(
        self,
        settings: DecodeSettings,
        tokenizer: Tokenizer,
        speech_scores: SpeechScores,
        seconds: float,
    ) -> None:
        self._settings, self._tokenizer = settings, tokenizer
        self._speech_scores, self._seconds = speech_scores, seconds
        self._made: list[DecodingResult] = []

    @property
    def number(self) -> int:
        """Of the attempt under way, from 0."""
        return len(self._made)

    @property
    def temperature(self) -> float:
        return self._settings.temperatures[self.number]

    def conclude(self, hypothesis: Hypothesis) -> DecodingResult | None:
        """End this attempt. Gives the window's result, or None if it should be tried again."""
        settings, tokens = self._settings, tuple(hypothesis.tokens)
        text, finished = self._tokenizer.decode(tokens), len(hypothesis.logprobs) > len(tokens)
        ratio, limit = compression_ratio(text), settings.compression_ratio_threshold
        avg_logprob = math.fsum(hypothesis.logprobs) / (len(tokens) + 1)
        # A chorus or a countdown compresses well too, but it ends, and there was time to say it.
        in_time = count_letters(text.encode()) <= _MOST_LETTERS * self._seconds
        honest = finished and in_time and avg_logprob > _SURE and ratio > _PROSE
        made = DecodingResult(
            tokens=tokens,
            logprobs=tuple(hypothesis.logprobs[: len(tokens)]),
            avg_logprob=avg_logprob,
            speech_scores=self._speech_scores,
            compression_ratio=ratio,
            temperature=self.temperature,
            finished=finished,
            repetitive=hypothesis.stuck or (limit is not None and ratio > limit and not honest),
        )
        self._made.append(made)
        if made.silent(settings) or not (made.repetitive or made.doubtful(settings)):
            return made
        if self.number < len(settings.temperatures):
            return None
        # A loop is very sure of itself, so any attempt that is not one goes before it.
        return max(self._made, key=lambda each: (not each.repetitive, each.avg_logprob))
