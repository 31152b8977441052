"""Which tokens may come next, and which one does. Pure functions over a batch, on the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapemill.model.engine import Array
from tapemill.model.shapes import FRAMES
from tapemill.model.softmax import log_sum_exp
from tapemill.model.tokenizer import Tokenizer

NEVER = -1e30  # finite, so that sums and differences of banned logits are still numbers
_LATEST_FIRST_TIMESTAMP = 50  # one second


class History(NamedTuple):
    """All that the rules need to know of each row's sampled tokens."""

    empty: Array
    stamped: Array  # the last token is a timestamp
    closing: Array  # the last token is a timestamp and the one before it is text
    latest: Array  # the latest timestamp, in frames; -1 before the first


class LogitFilter:
    def __init__(self, xp: Any, tokenizer: Tokenizer, timestamps: bool) -> None:
        self._xp, self._timestamps, self._first = xp, timestamps, tokenizer.first_timestamp
        masks = np.full((3, self._first), NEVER, np.float32)
        usual, opening, closing = masks
        usual[: tokenizer.eot + 1] = closing[tokenizer.eot] = 0
        usual[sorted(tokenizer.suppressed)] = NEVER
        if not timestamps:
            opening[: tokenizer.eot] = usual[: tokenizer.eot]
            opening[tokenizer.encode(" ")] = NEVER
        self._masks, self._frames = xp.array(masks), xp.arange(FRAMES + 1)

    def history(self, rows: Sequence[Sequence[int]]) -> History:
        first = self._first
        stamped = [bool(row) and row[-1] >= first for row in rows]
        after_text = [len(row) > 1 and row[-2] < first for row in rows]
        return History(
            self._xp.array([not row for row in rows]),
            self._xp.array(stamped),
            self._xp.array(np.logical_and(stamped, after_text)),
            self._xp.array([max(max(row, default=0) - first, -1) for row in rows]),
        )

    def after(self, history: History, tokens: Array) -> History:
        """The history one token on, computed without reading that token back from the device."""
        stamped = tokens >= self._first
        return History(
            self._xp.zeros_like(history.empty),
            stamped,
            stamped & ~history.stamped & ~history.empty,
            self._xp.maximum(history.latest, tokens - self._first),
        )

    def apply(self, logits: Array, history: History) -> Array:
        """Log-probabilities [row, token] among the allowed tokens."""
        xp = self._xp
        mask = xp.where(history.empty, 1, xp.where(history.closing, 2, 0))
        scores = logits[:, : self._first] + self._masks[mask]
        if self._timestamps:
            low = xp.where(history.closing, history.latest, history.latest + 1)
            high = xp.where(history.stamped & ~history.closing, -1, FRAMES)
            high = xp.where(history.empty, _LATEST_FIRST_TIMESTAMP, high)
            allowed = (self._frames >= low[:, None]) & (self._frames <= high[:, None])
            stamps = xp.where(allowed, logits[:, self._first :], NEVER)
            outweighed = log_sum_exp(xp, stamps) > scores.max(axis=-1, keepdims=True)
            scores = xp.concatenate([xp.where(outweighed, NEVER, scores), stamps], axis=-1)
        return scores - log_sum_exp(xp, scores)

    def choose(
        self, logprobs: Array, temperatures: Sequence[float], draws: Sequence[float]
    ) -> Array:
        """The best token at temperature 0; otherwise the one that the draw, in [0, 1), falls on."""
        xp = self._xp
        best = logprobs.argmax(axis=-1).astype(xp.int32)
        if not any(temperatures):
            return best
        heat = xp.array(np.array(temperatures, np.float32))
        relative = logprobs - logprobs.max(axis=-1, keepdims=True)
        weights = xp.exp(relative / xp.maximum(heat, 1e-6)[:, None])
        sums = xp.cumsum(weights, axis=-1)
        reached = sums > xp.array(np.array(draws, np.float32))[:, None] * sums[:, -1:]
        return xp.where(heat > 0, (reached & (weights > 0)).argmax(axis=-1).astype(xp.int32), best)
