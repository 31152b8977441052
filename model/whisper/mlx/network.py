"""Whisper in MLX. These functions only build graphs, which the engine evaluates."""

import contextlib
import functools
from collections.abc import Sequence

import mlx.core as mx
import numpy as np

from tapemill.model.whisper.engine import Features, Integers
from tapemill.model.whisper.mlx.weights import Weights
from tapemill.model.whisper.shapes import FRAMES, HEAD_WIDTH, POSITIONS, Shapes

_QK_SCALE = HEAD_WIDTH**-0.5
_PADDING_POSITION = POSITIONS  # a spare cache position: padding writes it, nothing reads it
_LENGTH_STEP = 32  # the cache is read in multiples of this, as each new shape needs new buffers


def embed_frames(weights: Weights, mels: mx.array) -> mx.array:
    """Turns mels [window, 3000, band] into the encoder's input [window, frame, width]."""
    x = _gelu(weights.convolve("conv1", mels, stride=1))
    return _gelu(weights.convolve("conv2", x, stride=2)) + weights.arrays["positional_embedding"]


def encoder_layers(
    weights: Weights, layers: range, x: mx.array, mask: mx.array | None = None
) -> mx.array:
    for block in (f"blocks.{layer}" for layer in layers):
        x = x + weights.linear(f"{block}.attn.out", _attend(*_project(weights, block, x), mask))
        x = x + _mlp(weights, block, x)
    return x


class MlxDecoder:
    """A step runs every slot from the first busy one to the last.

    A slot's hypotheses are folded into one row of queries, over one cache that holds the tokens of
    them all. A mask gives each its own ancestors, so reordering beams copies nothing on the device.
    """

    def __init__(self, weights: Weights, shapes: Shapes, slots: int, n_group: int) -> None:
        self._weights, self._layers, self._n_group = weights, range(shapes.decoder_layers), n_group

        def cache(rows: int, length: int) -> list[tuple[mx.array, mx.array]]:
            shape = rows, shapes.heads, length, HEAD_WIDTH
            return [
                (mx.zeros(shape, weights.dtype), mx.zeros(shape, weights.dtype))
                for _ in self._layers
            ]

        self._cross_kv = cache(slots, FRAMES)
        self._kv_cache = cache(slots, (POSITIONS + 1) * n_group)  # by position, then hypothesis
        # [row, position]; the hypothesis under which this row's token is cached
        self._ancestors = np.zeros((slots * n_group, POSITIONS + 1), np.intp)

    def set_audio_features(self, slot: int, features: Features) -> None:
        frames = mx.array(features).astype(self._weights.dtype)[None]
        for layer in self._layers:
            for part, cache in zip(("key", "value"), self._cross_kv[layer], strict=True):
                projected = self._weights.linear(f"blocks.{layer}.cross_attn.{part}", frames)
                cache[slot : slot + 1] = _split_heads(projected)

    def reorder(self, slot: int, parents: Sequence[int]) -> None:
        ancestors = self._ancestors[slot * self._n_group : (slot + 1) * self._n_group]
        ancestors[:] = ancestors[list(parents)]

    def step(
        self,
        tokens: mx.array,
        positions: Integers,
        counts: Integers,
        logit_columns: Integers | None = None,
    ) -> mx.array:
        live = np.flatnonzero(counts)
        slots = slice(int(live[0]) // self._n_group, int(live[-1]) // self._n_group + 1)
        x, _ = self._forward(tokens, positions, counts, slots, heads=())
        chosen = mx.array(live - slots.start * self._n_group)
        return self._logits(
            x[chosen]
            if logit_columns is None
            else x[chosen, mx.array(logit_columns[live])][:, None]
        )

    def trial(self, slot: int, start: int, stop: int) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def attend(
        self, slot: int, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[mx.array, mx.array]:
        positions, counts = np.zeros((2, len(self._ancestors)), np.intp)
        counts[slot * self._n_group] = len(tokens)
        batch = mx.array(np.tile(tokens, (len(counts), 1)))
        x, scores = self._forward(batch, positions, counts, slice(slot, slot + 1), heads)
        stacked = (
            mx.stack([scores[head][: len(tokens)] for head in heads])
            if heads
            else mx.zeros((0, len(tokens), FRAMES))
        )
        return stacked, self._logits(x[0])

    def _forward(
        self,
        tokens: mx.array,
        positions: Integers,
        counts: Integers,
        slots: slice,
        heads: Sequence[tuple[int, int]],
    ) -> tuple[mx.array, dict[tuple[int, int], mx.array]]:
        weights, rows = (
            self._weights,
            slice(slots.start * self._n_group, slots.stop * self._n_group),
        )
        length = _padded_length((positions + counts)[counts > 0].max())
        columns = np.arange(tokens.shape[1])
        real = columns < counts[rows, None]
        places = np.where(real, positions[rows, None] + columns, 0)  # [row, column]
        entries, mask = self._place(rows, np.where(real, places, _PADDING_POSITION), places, length)
        cache_index = mx.arange(slots.start, slots.stop)[:, None], slice(None), entries
        folded, cached = (len(entries), -1), slice(length * self._n_group)

        x = (
            weights.embed("token_embedding", tokens[rows])
            + weights.arrays["positional_embedding"][mx.array(places)]
        )
        x = x.reshape(*folded, x.shape[-1])
        scores = {}
        for layer in self._layers:
            block, (keys, values) = f"blocks.{layer}", self._kv_cache[layer]
            query, key, value = _project(weights, block, x)
            keys[cache_index], values[cache_index] = key.swapaxes(1, 2), value.swapaxes(1, 2)
            attended = _attend(query, keys[slots, :, cached], values[slots, :, cached], mask)
            x = x + weights.linear(f"{block}.attn.out", attended)

            keys, values = (cache[slots] for cache in self._cross_kv[layer])
            query = weights.linear(
                f"{block}.cross_attn.query", weights.norm(f"{block}.cross_attn_ln", x)
            )
            query = _split_heads(query)
            x = x + weights.linear(f"{block}.cross_attn.out", _attend(query, keys, values))
            for head in (head for place, head in heads if place == layer):
                head_query, head_keys = (
                    query[0, head].astype(mx.float32),
                    keys[0, head].astype(mx.float32),
                )
                scores[layer, head] = head_query @ head_keys.T * _QK_SCALE

            x = x + _mlp(weights, block, x)
        return x.reshape(*places.shape, -1), scores

    def _place(
        self, rows: slice, written: Integers, places: Integers, length: int
    ) -> tuple[mx.array, mx.array]:
        """Returns the tokens' cache entries [slot, query], and the mask [slot, 1, query, key]."""
        group, ancestors = self._n_group, self._ancestors[rows]
        own, slots = np.arange(len(ancestors))[:, None] % group, len(ancestors) // group
        np.put_along_axis(ancestors, written, own, axis=1)
        inherited = ancestors[:, None, :length, None] == np.arange(group)
        mask = inherited & (np.arange(length) <= places[:, :, None])[..., None]
        entries = (written * group + own).reshape(slots, -1)
        return mx.array(entries), mx.array(mask.reshape(slots, 1, -1, length * group))

    def _logits(self, x: mx.array) -> mx.array:
        logits = self._weights.linear(self._weights.output_layer, self._weights.norm("ln", x))
        return logits.astype(mx.float32)


def _padded_length(length: int) -> int:
    return int(-(-length // _LENGTH_STEP) * _LENGTH_STEP)


def _project(weights: Weights, block: str, x: mx.array) -> tuple[mx.array, mx.array, mx.array]:
    normed = weights.norm(f"{block}.attn_ln", x)
    query, key, value = (
        _split_heads(weights.linear(f"{block}.attn.{part}", normed))
        for part in ("query", "key", "value")
    )
    return query, key, value


def _split_heads(x: mx.array) -> mx.array:
    """Reshapes [row, token, width] to [row, head, token, 64]."""
    return x.reshape(*x.shape[:2], -1, HEAD_WIDTH).swapaxes(1, 2)


def _attend(
    query: mx.array, keys: mx.array, values: mx.array, mask: mx.array | None = None
) -> mx.array:
    attended = mx.fast.scaled_dot_product_attention(query, keys, values, scale=_QK_SCALE, mask=mask)
    return attended.swapaxes(1, 2).flatten(2)


def _mlp(weights: Weights, block: str, x: mx.array) -> mx.array:
    hidden = weights.linear(f"{block}.mlp1", weights.norm(f"{block}.mlp_ln", x))
    return weights.linear(f"{block}.mlp2", _gelu(hidden))


@functools.partial(mx.compile, shapeless=True)
def _fused_gelu(x: mx.array) -> mx.array:
    return _plain_gelu(x)


def _gelu(x: mx.array) -> mx.array:
    """Is one kernel on a GPU. The CPU backend would need a C++ compiler for that."""
    return _fused_gelu(x) if mx.default_device().type == mx.gpu else _plain_gelu(x)


def _plain_gelu(x: mx.array) -> mx.array:
    return x * (0.5 + 0.5 * mx.erf(x * 0.5**0.5))
