"""Parakeet's encoder on MLX. Call it on the MLX thread."""

import mlx.core as mx
import numpy as np

from tapemill.model.cpu.simd import Floats
from tapemill.model.mlx import BUFFER_CACHE_BYTES
from tapemill.model.parakeet.checkpoint import MOST_FRAMES, Checkpoint

_Layer = dict[str, tuple[mx.array, ...]]  # each part's weights and bias, by its name

_PARTS = (
    *(f"feed_forward{module}.linear{number}" for module in (1, 2) for number in (1, 2)),
    *(f"self_attn.{part}_proj" for part in "qkvo"),
    *(f"conv.pointwise_conv{number}" for number in (1, 2)),
    *(f"norm_{part}" for part in ("feed_forward1", "self_att", "conv", "feed_forward2", "out")),
)


def on_gpu() -> bool:
    return bool(mx.default_device().type == mx.gpu)


class MlxEncoder:
    def __init__(self, checkpoint: Checkpoint, half: bool) -> None:
        mx.set_cache_limit(BUFFER_CACHE_BYTES)
        self._heads, self._dtype = checkpoint.shapes.heads, mx.float16 if half else mx.float32
        # The strided convolutions reach values that 16 bits cannot hold.
        self._subsampling = [
            tuple(map(mx.array, checkpoint.linear(f"encoder.subsampling.layers.{number}")))
            for number in (0, 2, 3, 5, 6)
        ]
        self._frames = tuple(map(mx.array, checkpoint.frame_projection()))
        self._layers = [self._load(checkpoint, n) for n in range(checkpoint.shapes.layers)]

    def _load(self, checkpoint: Checkpoint, layer: int) -> _Layer:
        name = f"encoder.layers.{layer}"
        parts: dict[str, tuple[Floats, ...]] = {
            **{part: checkpoint.linear(f"{name}.{part}") for part in _PARTS},
            "depthwise": checkpoint.depthwise(layer),
            "biases": tuple(checkpoint.tensors[f"{name}.self_attn.bias_{each}"] for each in "uv"),
            "relative": (np.ascontiguousarray(checkpoint.relative_keys(layer)),),
        }
        loaded = {
            k: tuple(mx.array(a).astype(self._dtype) for a in own) for k, own in parts.items()
        }
        mx.eval(loaded)
        return loaded

    def __call__(self, mel: Floats) -> Floats:
        """Returns features[frame, width]."""
        x = mx.array(mel)[None, :, :, None]
        for weights, bias in self._subsampling:
            if weights.shape[1] == 9:
                taps = weights.reshape(-1, 3, 3, 1)
                is_mel = x.shape[-1] == 1
                x = mx.conv2d(x, taps, stride=2, padding=1, groups=x.shape[-1]) + bias
                x = mx.maximum(x, 0) if is_mel else x
            else:
                x = mx.maximum(_linear(x, (weights, bias)), 0)
        x = _linear(x.reshape(x.shape[1], -1), self._frames)
        # The residual stream stays in 32 bits, as its first values are large.
        for layer in self._layers:
            x = x + 0.5 * self._feed_forward(x, layer, "feed_forward1")
            x = x + self._attend(self._norm(x, layer["norm_self_att"]), layer)
            x = x + self._convolve(self._norm(x, layer["norm_conv"]), layer)
            x = x + 0.5 * self._feed_forward(x, layer, "feed_forward2")
            x = self._norm(x, layer["norm_out"]).astype(mx.float32)
        return np.array(x)

    def _norm(self, x: mx.array, part: tuple[mx.array, ...]) -> mx.array:
        return mx.fast.layer_norm(x, part[0].reshape(-1), part[1], 1e-5).astype(self._dtype)

    def _feed_forward(self, x: mx.array, layer: _Layer, name: str) -> mx.array:
        hidden = _linear(self._norm(x, layer[f"norm_{name}"]), layer[f"{name}.linear1"])
        return _linear(hidden * mx.sigmoid(hidden), layer[f"{name}.linear2"])

    def _attend(self, x: mx.array, layer: _Layer) -> mx.array:
        frames, (u, v), (relative,) = x.shape[0], layer["biases"], layer["relative"]
        queries, keys, values = (
            _linear(x, layer[f"self_attn.{part}_proj"])
            .reshape(frames, self._heads, -1)
            .swapaxes(0, 1)
            for part in "qkv"
        )
        scale, order = queries.shape[-1] ** -0.5, mx.arange(frames)
        by_distance = ((queries + v[:, None]) * scale) @ relative.swapaxes(1, 2)
        columns = (MOST_FRAMES - 1 - order[:, None] + order)[None]
        attended = mx.fast.scaled_dot_product_attention(
            (queries + u[:, None])[None],
            keys[None],
            values[None],
            scale=scale,
            mask=mx.take_along_axis(by_distance, columns, axis=-1)[None],
        )
        return _linear(attended[0].swapaxes(0, 1).reshape(frames, -1), layer["self_attn.o_proj"])

    def _convolve(self, x: mx.array, layer: _Layer) -> mx.array:
        value, gate = mx.split(_linear(x, layer["conv.pointwise_conv1"]), 2, axis=-1)
        taps, bias = layer["depthwise"]
        gated = (value * mx.sigmoid(gate))[None]
        x = (
            mx.conv1d(gated, taps[:, :, None], padding=taps.shape[1] // 2, groups=len(taps))[0]
            + bias
        )
        return _linear(x * mx.sigmoid(x), layer["conv.pointwise_conv2"])


def _linear(x: mx.array, part: tuple[mx.array, ...]) -> mx.array:
    return x @ part[0].T + part[1]
