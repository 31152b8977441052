"""A checkpoint's weights as MLX arrays, and their layers. Quantised weights stay quantised."""

import mlx.core as mx

from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.checkpoint.checkpoint import expected_tensors


class Weights:
    """The weights of one `half`, `encoder` or `decoder`. Layer names leave out that prefix."""

    def __init__(self, checkpoint: Checkpoint, half: str, dtype: mx.Dtype) -> None:
        self.dtype, self.output_layer = dtype, checkpoint.output_layer
        self.arrays: dict[str, mx.array] = {}
        self._quantisation: dict[str, tuple[int, int]] = {}  # group size and bits, by layer
        for key, _ in expected_tensors(checkpoint.shapes, self.output_layer == "output"):
            owner, _, name = key.partition(".")
            if owner != half:
                continue
            if quantised := checkpoint.tensors.quantised(key):
                layer = name.removesuffix(".weight")
                self._quantisation[layer] = quantised.group_size, quantised.bits
                self.arrays[name] = mx.array(quantised.codes)
                self.arrays[f"{layer}.scales"] = mx.array(quantised.scales, dtype)
                self.arrays[f"{layer}.biases"] = mx.array(quantised.biases, dtype)
            else:
                self.arrays[name] = mx.array(checkpoint.tensors[key], dtype)

    def linear(self, layer: str, x: mx.array) -> mx.array:
        weight, bias = self.arrays[f"{layer}.weight"], self.arrays.get(f"{layer}.bias")
        flat = x.reshape(-1, x.shape[-1])  # one product, not one for each row of a batch
        if layer in self._quantisation:
            size, bits = self._quantisation[layer]
            scales, biases = self.arrays[f"{layer}.scales"], self.arrays[f"{layer}.biases"]
            y = mx.quantized_matmul(flat, weight, scales, biases, group_size=size, bits=bits)
            y = y if bias is None else y + bias
        else:
            y = flat @ weight.T if bias is None else mx.addmm(bias, flat, weight.T)
        return y.reshape(*x.shape[:-1], -1)

    def embed(self, layer: str, tokens: mx.array) -> mx.array:
        rows = self.arrays[f"{layer}.weight"][tokens]
        if layer not in self._quantisation:
            return rows
        size, bits = self._quantisation[layer]
        scales, biases = (self.arrays[f"{layer}.{part}"][tokens] for part in ("scales", "biases"))
        return mx.dequantize(rows, scales, biases, group_size=size, bits=bits)

    def norm(self, layer: str, x: mx.array) -> mx.array:
        return mx.fast.layer_norm(
            x, self.arrays[f"{layer}.weight"], self.arrays[f"{layer}.bias"], 1e-5
        )

    def convolve(self, layer: str, x: mx.array, stride: int) -> mx.array:
        return (
            mx.conv1d(x, self.arrays[f"{layer}.weight"], stride, padding=1)
            + self.arrays[f"{layer}.bias"]
        )
