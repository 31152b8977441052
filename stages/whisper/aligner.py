"""Asks the model about one window: how many of a person's words are in it, and when."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tapemill.model.whisper.shapes import FRAME_SAMPLES, POSITIONS
from tapemill.model.whisper.softmax import log_sum_exp
from tapemill.model.whisper.timing import count_letters, word_times
from tapemill.model.whisper.timing_weights import TIMING
from tapemill.model.whisper.token_words import WordTokens
from tapemill.runtime.context import RunContext
from tapemill.stages.splices import Splices
from tapemill.stages.whisper.align import align_tokens
from tapemill.stages.whisper.encode import load_slot
from tapemill.stages.whisper.engines import engine_of
from tapemill.stages.whisper.mel import LEVELS, attachment
from tapemill.text.words import Word
from tapemill.types import Channel, Window

Result = TypeVar("Result")

_MOST_TOKENS = POSITIONS - 6
_UNFOCUSED = 0.2  # a token that the model hears mostly has more focus, and any other has less
_ENDING, _LOWEST = 0.1, -8.0  # the weight and the floor of the log-probability that the text ends


class ForcedAligner:
    """Whisper's `Aligner`. The evidence for a word is the mean focus of its tokens' attention."""

    def __init__(
        self, context: RunContext, channel: Channel, language_of: Callable[[Window], str]
    ) -> None:
        self._context, self._language_of = context, language_of
        self._engine = engine_of(context, channel)

    def map(self, work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        return self._engine.map(work, items)

    def count_words(self, window: Window, words: Sequence[str], fewest: int) -> int:
        """Returns how many of these words, from the first on, are said in the window.

        One pass scores every place where the text could end. The model attends to one place for
        each token that it hears, and to many for those that lie beyond the window.
        """
        engine, settings = self._engine, self._context.settings_of(window)
        tokenizer, xp = engine.checkpoint.tokenizer, engine.xp
        tokens, edges = self._tokenize(window, words)
        if fewest >= len(edges) - 1:
            return fewest
        prompt = tokenizer.sot_sequence(self._language_of(window), settings.decode.task)
        fed, heads = [*prompt, tokenizer.no_timestamps, *tokens], engine.checkpoint.alignment_heads
        scores, logits = load_slot(self._context, window).attend(fed, heads)
        scores, logits = scores[:, len(prompt) : -1], logits[len(prompt) :, : tokenizer.eot + 1]
        attention, ending = engine.fetch(
            xp.exp(scores - log_sum_exp(xp, scores))[:, :, : window.samples // FRAME_SAMPLES + 1],
            logits[:, tokenizer.eot] - log_sum_exp(xp, logits)[:, 0],
        )
        spoken = [count_letters(tokenizer.bytes_of([token])) > 0 for token in tokens]
        gains = _heard_in_order(attention, spoken) + _ENDING * np.maximum(ending, _LOWEST)
        return fewest + int(gains[edges[fewest:]].argmax())

    def time_words(self, window: Window, words: Sequence[str]) -> list[Word]:
        """Times the words, or as many of them as the decoder has positions for."""
        context, checkpoint = self._context, self._engine.checkpoint
        tokens, edges = self._tokenize(window, words)
        if not tokens:
            return []
        letters = [count_letters(checkpoint.tokenizer.bytes_of([token])) for token in tokens]
        spans = zip(words, itertools.pairwise(edges), strict=False)
        grouped = [_word(word, range(*span), letters) for word, span in spans]
        language = self._language_of(window)
        alignment = align_tokens(context, window, tokens, language, load_slot(context, window))
        levels = attachment(context, window, LEVELS)
        times = word_times(grouped, letters, alignment, levels, checkpoint.shapes)
        inside = [(min(start, window.samples), min(end, window.samples)) for start, end in times]
        return [
            Word(word.text, *span, statistics.fmean(alignment.focus[n] for n in word.spoken))
            for word, span in zip(
                grouped, Splices(window.spans).to_recording_time(inside), strict=True
            )
        ]

    def _tokenize(self, window: Window, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """Returns the tokens of the words that fit in a window, and the edges between words."""
        tokenizer = self._engine.checkpoint.tokenizer
        tokens, edges = list[int](), [0]
        for word in words:
            if len(tokens) + len(own := tokenizer.encode(word)) > _MOST_TOKENS:
                break
            tokens += own
            edges.append(len(tokens))
        return tokens, edges


def _word(text: str, tokens: range, letters: Sequence[int]) -> WordTokens:
    spoken = [index for index in tokens if letters[index]] or tokens
    return WordTokens(text, tokens, range(spoken[0], spoken[-1] + 1))


def _heard_in_order(attention: NDArray[np.float32], spoken: Sequence[bool]) -> NDArray[np.float64]:
    """Returns the evidence that the first n tokens are said, given attention[head, token, frame].

    It is the most focus that they can gather on a path that never goes back in time, as a later
    "okay" attends to an earlier one too.
    """
    radius = TIMING.peak_radius
    sums = np.pad(attention, [(0, 0), (0, 0), (radius + 1, radius)]).cumsum(axis=-1)
    around = sums[..., 2 * radius + 1 :] - sums[..., : -2 * radius - 1]
    focus = np.sort(around, axis=0)[-TIMING.focus_heads :].mean(axis=0)
    best, totals = np.zeros(focus.shape[1]), [0.0]
    for own, is_spoken in zip(focus, spoken, strict=True):
        if is_spoken:
            best = np.maximum.accumulate(best + own - _UNFOCUSED)
        totals.append(best[-1])
    return np.array(totals)
