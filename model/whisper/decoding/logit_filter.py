"""Masks the tokens that may not come next, and selects among the rest.

Every function is pure, works on a whole batch and runs on the engine's device.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapemill.model.whisper.engine import Array
from tapemill.model.whisper.shapes import FRAMES
from tapemill.model.whisper.softmax import log_sum_exp
from tapemill.model.whisper.tokenizer import Tokenizer

MASKED_LOGIT = -1e30  # finite, so that arithmetic on masked logits gives no NaN
_MAX_INITIAL_TIMESTAMP = 50  # frames, or one second


class FilterState(NamedTuple):
    """What the filter needs to know about the tokens that each row has sampled so far."""

    empty: Array  # no token has been sampled yet
    last_is_timestamp: Array
    closes_segment: Array  # the last token is a timestamp that follows text
    last_timestamp: Array  # the latest timestamp, in frames; -1 before the first


class LogitFilter:
    def __init__(self, xp: Any, tokenizer: Tokenizer, timestamps: bool) -> None:
        self._xp, self._timestamps = xp, timestamps
        self._timestamp_begin = tokenizer.timestamp_begin
        masks = np.full((3, self._timestamp_begin), MASKED_LOGIT, np.float32)
        default, at_start, after_segment = masks
        default[: tokenizer.eot + 1] = after_segment[tokenizer.eot] = 0
        default[sorted(tokenizer.suppressed)] = MASKED_LOGIT
        if not timestamps:
            at_start[: tokenizer.eot] = default[: tokenizer.eot]
            at_start[tokenizer.encode(" ")] = MASKED_LOGIT
        self._masks, self._frames = xp.array(masks), xp.arange(FRAMES + 1)

    def state_of(self, rows: Sequence[Sequence[int]]) -> FilterState:
        timestamp_begin = self._timestamp_begin
        last_is_timestamp = [bool(row) and row[-1] >= timestamp_begin for row in rows]
        after_text = [len(row) > 1 and row[-2] < timestamp_begin for row in rows]
        return FilterState(
            self._xp.array([not row for row in rows]),
            self._xp.array(last_is_timestamp),
            self._xp.array(np.logical_and(last_is_timestamp, after_text)),
            self._xp.array([max(max(row, default=0) - timestamp_begin, -1) for row in rows]),
        )

    def advance(self, state: FilterState, tokens: Array) -> FilterState:
        """Returns the state after one more token, without reading that token from the device."""
        last_is_timestamp = tokens >= self._timestamp_begin
        return FilterState(
            self._xp.zeros_like(state.empty),
            last_is_timestamp,
            last_is_timestamp & ~state.last_is_timestamp & ~state.empty,
            self._xp.maximum(state.last_timestamp, tokens - self._timestamp_begin),
        )

    def apply(self, logits: Array, state: FilterState) -> Array:
        """Returns log-probabilities [row, token], normalised over the allowed tokens."""
        xp = self._xp
        mask = xp.where(state.empty, 1, xp.where(state.closes_segment, 2, 0))
        scores = logits[:, : self._timestamp_begin] + self._masks[mask]
        if self._timestamps:
            low = xp.where(state.closes_segment, state.last_timestamp, state.last_timestamp + 1)
            high = xp.where(state.last_is_timestamp & ~state.closes_segment, -1, FRAMES)
            high = xp.where(state.empty, _MAX_INITIAL_TIMESTAMP, high)
            allowed = (self._frames >= low[:, None]) & (self._frames <= high[:, None])
            timestamps = xp.where(allowed, logits[:, self._timestamp_begin :], MASKED_LOGIT)
            outweighed = log_sum_exp(xp, timestamps) > scores.max(axis=-1, keepdims=True)
            scores = xp.concatenate(
                [xp.where(outweighed, MASKED_LOGIT, scores), timestamps], axis=-1
            )
        return scores - log_sum_exp(xp, scores)

    def select_tokens(
        self, logprobs: Array, temperatures: Sequence[float], draws: Sequence[float]
    ) -> Array:
        """Returns each row's likeliest token at temperature 0, and otherwise a sampled one.

        A row samples the token whose cumulative probability its draw, in [0, 1), falls on.
        """
        xp = self._xp
        best = logprobs.argmax(axis=-1).astype(xp.int32)
        if not any(temperatures):
            return best
        temperature = xp.array(np.array(temperatures, np.float32))
        relative = logprobs - logprobs.max(axis=-1, keepdims=True)
        weights = xp.exp(relative / xp.maximum(temperature, 1e-6)[:, None])
        sums = xp.cumsum(weights, axis=-1)
        reached = sums > xp.array(np.array(draws, np.float32))[:, None] * sums[:, -1:]
        return xp.where(
            temperature > 0, (reached & (weights > 0)).argmax(axis=-1).astype(xp.int32), best
        )
