"""Greedy decoding with the token-and-duration transducer, for a batch of windows at a time.

At each step, the joint network hears one frame and the tokens so far. It writes a token or a blank,
and says how many frames to move on. That is a hundredth of the arithmetic in hundreds of steps, so
it runs on the CPU's tiles whichever engine encoded.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tapemill.model.cpu.activations import quantise_rows
from tapemill.model.cpu.matrix import PackedMatrices, multiply, new_rows
from tapemill.model.cpu.reductions import log_sum_exp_rows
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import Tile
from tapemill.model.cpu.weights import Linear, WeightLoader
from tapemill.model.parakeet.checkpoint import MOST_FRAMES, Checkpoint
from tapemill.threads import raise_if_cancelled

_MOST_TOKENS_A_FRAME = 10


@dataclass(frozen=True)
class Emission:
    token: int
    logprob: float
    frame: int
    duration: int  # in frames


class DecoderWeights(NamedTuple):
    from_encoder: PackedMatrices
    embedding: Floats
    gates: PackedMatrices  # of each LSTM layer, for its input and its state side by side
    from_decoder: PackedMatrices
    head: PackedMatrices


def decoder_weights(checkpoint: Checkpoint, tile: Tile) -> DecoderWeights:
    shapes, tensors = checkpoint.shapes, checkpoint.tensors
    width, loader = shapes.decoder_width, WeightLoader(checkpoint.name, tile)

    def linear(name: str, columns: int, depth: int) -> PackedMatrices:
        return loader.matrices((1, columns, depth), lambda _: checkpoint.linear(name))

    def gates(layer: int) -> Linear:
        weights, biases = (
            [tensors[f"decoder.lstm.{kind}_{side}_l{layer}"] for side in ("ih", "hh")]
            for kind in ("weight", "bias")
        )
        return np.concatenate(weights, axis=1), biases[0] + biases[1]

    weights = DecoderWeights(
        linear("encoder_projector", width, shapes.width),
        loader.array((shapes.vocabulary, width), lambda: tensors["decoder.embedding.weight"]),
        loader.matrices((shapes.decoder_layers, 4 * width, 2 * width), gates),
        linear("decoder.decoder_projector", width, width),
        linear("joint.head", shapes.vocabulary + len(shapes.durations), width),
    )
    loader.load(checkpoint.decoder_digest)
    return weights


@dataclass(eq=False)
class _Slot:
    frames: Floats  # [frame, width], projected for the joint network
    on_decoded: Callable[[Sequence[Emission]], None]
    state: Floats  # [layer, the output and the cell, width]
    unread: int | None  # the latest token, until the LSTM has taken it
    frame: int = 0
    emitted: list[Emission] = field(default_factory=list)
    prediction: Floats = field(init=False)


Request = tuple[Floats, Callable[[Sequence[Emission]], None]]  # features, and who gets the result


class Transducer:
    """Belongs to one thread. Each row of a product has its own scale, so no row sways another."""

    def __init__(self, checkpoint: Checkpoint, weights: DecoderWeights, tile: Tile) -> None:
        self._shapes, self._weights, self._tile = checkpoint.shapes, weights, tile
        depth = max(self._shapes.width, 2 * self._shapes.decoder_width)
        self._rows = new_rows(tile, MOST_FRAMES, depth)

    def run(self, next_request: Callable[[], Request | None], batch_size: int) -> None:
        """Decodes until there is no next request. A finished slot is refilled at once."""
        slots: list[_Slot] = []
        while True:
            while len(slots) < batch_size and (request := next_request()):
                slots.append(self._start(*request))
            if not slots:
                return
            raise_if_cancelled()
            if reading := [slot for slot in slots if slot.unread is not None]:
                self._predict(reading)
            self._join(slots)
            for slot in [slot for slot in slots if slot.frame >= len(slot.frames)]:
                slots.remove(slot)
                slot.on_decoded(slot.emitted)

    def _start(self, features: Floats, on_decoded: Callable[[Sequence[Emission]], None]) -> _Slot:
        frames = self._product(np.array(features, np.float32), self._weights.from_encoder)
        state = np.zeros((self._shapes.decoder_layers, 2, self._shapes.decoder_width), np.float32)
        return _Slot(frames, on_decoded, state, self._shapes.blank)

    def _predict(self, slots: Sequence[_Slot]) -> None:
        x = self._weights.embedding[[slot.unread or 0 for slot in slots]]
        states = np.stack([slot.state for slot in slots])
        for layer, (output, cell) in enumerate(states.transpose(1, 2, 0, 3)):
            gates = self._product(np.concatenate([x, output], axis=1), self._weights.gates, layer)
            take, keep, value, show = gates.reshape(len(x), 4, -1).swapaxes(0, 1)
            cell[:] = _sigmoid(keep) * cell + _sigmoid(take) * np.tanh(value)
            output[:] = x = _sigmoid(show) * np.tanh(cell)
        predictions = self._product(x, self._weights.from_decoder)
        for slot, state, prediction in zip(slots, states, predictions, strict=True):
            slot.state, slot.prediction, slot.unread = state, prediction, None

    def _join(self, slots: Sequence[_Slot]) -> None:
        size, durations = self._shapes.vocabulary, self._shapes.durations
        heard = np.stack([slot.frames[slot.frame] + slot.prediction for slot in slots])
        logits = self._product(np.maximum(heard, 0), self._weights.head)
        log_sum_exp_rows(logits[:, :size], totals := np.empty(len(slots), np.float32))
        tokens = logits[:, :size].argmax(axis=1).tolist()
        steps = logits[:, size : size + len(durations)].argmax(axis=1).tolist()
        for row, (slot, token, step) in enumerate(zip(slots, tokens, steps, strict=True)):
            if token != self._shapes.blank:
                logprob, slot.unread = float(logits[row, token] - totals[row]), token
                slot.emitted.append(Emission(token, logprob, slot.frame, durations[step]))
            recent = slot.emitted[-_MOST_TOKENS_A_FRAME:]
            is_stuck = len(recent) == _MOST_TOKENS_A_FRAME and recent[0].frame == slot.frame
            slot.frame += max(durations[step], token == self._shapes.blank or is_stuck)

    def _product(self, x: Floats, matrices: PackedMatrices, index: int = 0) -> Floats:
        quantise_rows(x, self._rows)
        out = np.empty((len(x), matrices.scale.shape[1]), np.float32)
        multiply(self._tile, self._rows, matrices, index, out, False)
        return out


def _sigmoid(x: Floats) -> Floats:
    return np.asarray(np.tanh(x / 2) / 2 + 0.5, np.float32)
