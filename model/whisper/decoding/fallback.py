"""Temperature fallback: retries a window at rising temperatures, and chooses the result."""

import math
import zlib
from dataclasses import dataclass, replace

import xxhash

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.searches import Hypothesis
from tapemill.model.whisper.decoding.speech_scores import SpeechScores
from tapemill.model.whisper.repetition import find_repeats, repeated_share
from tapemill.model.whisper.timing import count_letters
from tapemill.model.whisper.tokenizer import Tokenizer
from tapemill.text.words import is_unspaced

_MAX_LETTERS_PER_SECOND = 20  # in fast speech
_CONFIDENT_LOGPROB = -0.6  # a mean log-probability
_PROSE_COMPRESSION_RATIO = 2.0  # text without repeats seldom compresses more
_REPEAT_CHARACTERS, _REPEATED_SHARE = 12, 0.2  # in prose, far fewer stretches so long occur twice
_SHORTEST_PREFIX, _SHORTEST_SENTENCE = 3, 10  # tokens


@dataclass(frozen=True)
class DecodingResult:
    tokens: tuple[int, ...]  # text and timestamp tokens, without the prompt and EOT
    logprobs: tuple[float, ...]  # of each token
    avg_logprob: float  # over the tokens and EOT
    speech_scores: SpeechScores
    compression_ratio: float
    temperature: float
    finished: bool  # it ended with EOT, rather than being cut off
    repetitive: bool  # it is a repetition loop, judging by its text and the window's length
    cut_at_loop: bool = False  # it is only the text before a loop

    def doubtful(self, settings: DecodeSettings) -> bool:
        """Says whether the mean log-probability is below `logprob_threshold`."""
        return (
            settings.logprob_threshold is not None and self.avg_logprob < settings.logprob_threshold
        )

    def is_silence(self, settings: DecodeSettings) -> bool:
        """Says whether speech is so unlikely that another attempt would not find any."""
        limit = settings.no_speech_threshold
        if limit is None:
            return False
        return self.speech_scores.no_speech_prob > limit or self.speech_scores.lacks_speech


def compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))


def uniform_draw(key: str, attempt: int, hypothesis: int, position: int) -> float:
    """Returns a random number in [0, 1), exact in float32, that depends only on the arguments."""
    bits = xxhash.xxh3_64_intdigest(f"{key} {attempt} {hypothesis} {position}".encode())
    return (bits >> 41) / 2**23


class TemperatureFallback:
    def __init__(
        self,
        settings: DecodeSettings,
        tokenizer: Tokenizer,
        speech_scores: SpeechScores,
        seconds: float,
        stop_at_loop: bool = False,
    ) -> None:
        self._stop_at_loop = stop_at_loop
        self._settings, self._tokenizer = settings, tokenizer
        self._speech_scores, self._seconds = speech_scores, seconds
        self._results: list[DecodingResult] = []

    @property
    def attempt(self) -> int:
        """The number of the current attempt, counted from 0."""
        return len(self._results)

    @property
    def temperature(self) -> float:
        return self._settings.temperatures[self.attempt]

    def finish_attempt(self, hypothesis: Hypothesis) -> DecodingResult | None:
        """Ends the current attempt. Returns the window's result, or None to ask for a retry."""
        settings, result = self._settings, self._judge(hypothesis)
        if result.repetitive and self._stop_at_loop and (prefix := self._before_loop(hypothesis)):
            return prefix
        self._results.append(result)
        if result.is_silence(settings) or not (result.repetitive or result.doubtful(settings)):
            return result
        if self.attempt < len(settings.temperatures):
            return None
        # A loop has a high log-probability, so any attempt that is not a loop ranks above it.
        return max(self._results, key=lambda each: (not each.repetitive, each.avg_logprob))

    def _judge(self, hypothesis: Hypothesis) -> DecodingResult:
        tokens, limit = tuple(hypothesis.tokens), self._settings.compression_ratio_threshold
        text, finished = self._tokenizer.decode(tokens), len(hypothesis.logprobs) > len(tokens)
        ratio, avg_logprob = (
            compression_ratio(text),
            math.fsum(hypothesis.logprobs) / (len(tokens) + 1),
        )
        # Text in a script of three bytes a letter, such as Hindi, compresses well without repeats.
        repeats = limit is not None and ratio > limit and _has_repeats(text, ratio)
        # A chorus or a countdown has repeats too, but it ends, and there was time to say it.
        in_time = count_letters(text.encode()) <= _MAX_LETTERS_PER_SECOND * self._seconds
        confident = avg_logprob > _CONFIDENT_LOGPROB
        really_said = finished and in_time and confident and ratio > _PROSE_COMPRESSION_RATIO
        return DecodingResult(
            tokens=tokens,
            logprobs=tuple(hypothesis.logprobs[: len(tokens)]),
            avg_logprob=avg_logprob,
            speech_scores=self._speech_scores,
            compression_ratio=ratio,
            temperature=self.temperature,
            finished=finished,
            repetitive=hypothesis.looping or (repeats and not really_said),
        )

    def _before_loop(self, hypothesis: Hypothesis) -> DecodingResult | None:
        """Returns the text before the loop as a finished result, if it is sound.

        Sampling the whole window again would garble that text too.
        """
        eot, tokens = self._tokenizer.eot, hypothesis.tokens
        loops = find_repeats([min(token, eot) for token in tokens], copies=2)  # timestamps differ
        end = loops[0].start if loops else 0
        if loops and end < _SHORTEST_PREFIX and loops[0].period >= _SHORTEST_SENTENCE:
            end += loops[0].period  # the first sentence itself is what comes again and again
        while end and not self._starts_word(tokens[end]):
            end -= 1
        prefix = self._judge(Hypothesis(tokens[:end], [*hypothesis.logprobs[:end], 0.0]))
        sound = prefix.avg_logprob > _CONFIDENT_LOGPROB and not prefix.repetitive
        return replace(prefix, cut_at_loop=True) if sound and end >= _SHORTEST_PREFIX else None

    def _starts_word(self, token: int) -> bool:
        text = self._tokenizer.bytes_of([token])
        return not text or text.startswith(b" ") or is_unspaced(text.decode(errors="ignore")[:1])


def _has_repeats(text: str, ratio: float) -> bool:
    narrow = len(text.encode()) < 1.5 * len(text) or ratio < _PROSE_COMPRESSION_RATIO
    return narrow or repeated_share(text, _REPEAT_CHARACTERS) > _REPEATED_SHARE
