"""One window's attempts at rising temperatures, and the choice among them."""

import math
import zlib
from dataclasses import dataclass

import xxhash

from tapemill.configs.settings import Decode
from tapemill.model.decoding.searches import Hypothesis
from tapemill.model.tokenizer import Tokenizer


@dataclass(frozen=True)
class Decoded:
    tokens: tuple[int, ...]  # text and timestamps, without the prompt and the end
    logprobs: tuple[float, ...]  # of each token
    avg_logprob: float  # of the tokens and the end
    no_speech_prob: float
    compression_ratio: float
    temperature: float
    finished: bool  # the model ended it, not the limit on positions

    def repetitive(self, settings: Decode) -> bool:
        limit = settings.compression_ratio_threshold
        return limit is not None and self.compression_ratio > limit

    def doubtful(self, settings: Decode) -> bool:
        return (
            settings.logprob_threshold is not None and self.avg_logprob < settings.logprob_threshold
        )

    def silent(self, settings: Decode) -> bool:
        """Whisper's own rule: it expects no speech, and is not sure of the words that it wrote."""
        limit = settings.no_speech_threshold
        unsure = settings.logprob_threshold is None or self.doubtful(settings)
        return limit is not None and self.no_speech_prob > limit and unsure


def compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))


def draw(key: str, attempt: int, hypothesis: int, position: int) -> float:
    """A number in [0, 1) that depends on nothing else, and is exact in float32."""
    return (
        xxhash.xxh3_64_intdigest(f"{key} {attempt} {hypothesis} {position}".encode()) >> 41
    ) / 2**23


class Attempts:
    def __init__(self, settings: Decode, tokenizer: Tokenizer, no_speech_prob: float) -> None:
        self._settings, self._tokenizer, self._no_speech_prob = settings, tokenizer, no_speech_prob
        self._made: list[Decoded] = []

    @property
    def number(self) -> int:
        """Of the attempt under way, from 0."""
        return len(self._made)

    @property
    def temperature(self) -> float:
        return self._settings.temperatures[self.number]

    def conclude(self, hypothesis: Hypothesis) -> Decoded | None:
        """End this attempt. Gives the window's result, or None if it should be tried again."""
        settings, tokens = self._settings, tuple(hypothesis.tokens)
        made = Decoded(
            tokens=tokens,
            logprobs=tuple(hypothesis.logprobs[: len(tokens)]),
            avg_logprob=math.fsum(hypothesis.logprobs) / (len(tokens) + 1),
            no_speech_prob=self._no_speech_prob,
            compression_ratio=compression_ratio(self._tokenizer.decode(tokens)),
            temperature=self.temperature,
            finished=len(hypothesis.logprobs) > len(tokens),
        )
        self._made.append(made)
        if made.silent(settings) or not (made.repetitive(settings) or made.doubtful(settings)):
            return made
        if self.number < len(settings.temperatures):
            return None
        # A loop is very sure of itself, so any attempt that is not one goes before it.
        return max(self._made, key=lambda each: (not each.repetitive(settings), each.avg_logprob))
