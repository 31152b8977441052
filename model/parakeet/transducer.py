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
from tapemill.model.parakeet.emissions import Emission, Prediction
from tapemill.model.parakeet.glossary import Scorer
from tapemill.text.glossary import Glossary
from tapemill.threads import raise_if_cancelled

_MOST_TOKENS_A_FRAME = 10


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


class Request(NamedTuple):
    features: Floats
    on_decoded: Callable[[Sequence[Emission]], None]
    glossary: Glossary | None = None
    language: str = ""  # only the glossary goes by it


@dataclass(eq=False)
class _Slot:
    request: Request
    frames: Floats  # [frame, width], projected for the joint network
    frame: int = 0
    emitted: list[Emission] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)  # the one before each token


class Transducer:
    """Belongs to one thread. Each row of a product has its own scale, so no row sways another."""

    def __init__(self, checkpoint: Checkpoint, weights: DecoderWeights, tile: Tile) -> None:
        self.shapes, self._weights, self._tile = checkpoint.shapes, weights, tile
        self._tokenizer = checkpoint.tokenizer
        depth = max(self.shapes.width, 2 * self.shapes.decoder_width)
        self._rows = new_rows(tile, MOST_FRAMES, depth)
        empty = np.zeros((self.shapes.decoder_layers, 2, self.shapes.decoder_width), np.float32)
        (self._first,) = self.predict([empty], [self.shapes.blank])

    def run(self, next_request: Callable[[], Request | None], batch_size: int) -> None:
        """Decodes until there is no next request. A finished slot is refilled at once."""
        slots: list[_Slot] = []
        while True:
            while len(slots) < batch_size and (request := next_request()):
                features = np.array(request.features, np.float32)
                frames = self._product(features, self._weights.from_encoder)
                slots.append(_Slot(request, frames, predictions=[self._first]))
            if not slots:
                return
            raise_if_cancelled()
            self._step(slots)
            for slot in [slot for slot in slots if slot.frame >= len(slot.frames)]:
                slots.remove(slot)
                emitted = slot.emitted
                if glossary := slot.request.glossary:
                    scorer = Scorer(self, slot.frames, emitted, slot.predictions)
                    emitted = scorer.respell(glossary, slot.request.language, self._tokenizer)
                slot.request.on_decoded(emitted)

    def predict(self, earlier: Sequence[Floats], tokens: Sequence[int]) -> list[Prediction]:
        """Has the LSTM read one more token after each of these states."""
        x, states = self._weights.embedding[list(tokens)], np.stack(earlier)
        for layer, (output, cell) in enumerate(states.transpose(1, 2, 0, 3)):
            gates = self._product(np.concatenate([x, output], axis=1), self._weights.gates, layer)
            take, keep, value, show = gates.reshape(len(x), 4, -1).swapaxes(0, 1)
            cell[:] = _sigmoid(keep) * cell + _sigmoid(take) * np.tanh(value)
            output[:] = x = _sigmoid(show) * np.tanh(cell)
        return list(map(Prediction, states, self._product(x, self._weights.from_decoder)))

    def join(self, heard: Floats) -> tuple[Floats, Floats, Floats]:
        """Takes sums of a frame and a prediction, one in each row.

        Returns the tokens' logits, the log-sum-exp of those, and the durations' logits.
        """
        size, logits = (
            self.shapes.vocabulary,
            self._product(np.maximum(heard, 0), self._weights.head),
        )
        log_sum_exp_rows(logits[:, :size], totals := np.empty(len(heard), np.float32))
        return logits[:, :size], totals, logits[:, size : size + len(self.shapes.durations)]

    def _step(self, slots: Sequence[_Slot]) -> None:
        blank, durations, writing = self.shapes.blank, self.shapes.durations, []
        heard = np.stack([slot.frames[slot.frame] + slot.predictions[-1].output for slot in slots])
        logits, totals, of_durations = self.join(heard)
        tokens, steps = logits.argmax(axis=1).tolist(), of_durations.argmax(axis=1).tolist()
        for row, (slot, token, step) in enumerate(zip(slots, tokens, steps, strict=True)):
            if token != blank:
                logprob = float(logits[row, token] - totals[row])
                slot.emitted.append(Emission(token, logprob, slot.frame, durations[step]))
                writing.append(slot)
            recent = slot.emitted[-_MOST_TOKENS_A_FRAME:]
            is_stuck = len(recent) == _MOST_TOKENS_A_FRAME and recent[0].frame == slot.frame
            slot.frame += max(durations[step], token == blank or is_stuck)
        if writing:
            states = [slot.predictions[-1].state for slot in writing]
            found = self.predict(states, [slot.emitted[-1].token for slot in writing])
            for slot, prediction in zip(writing, found, strict=True):
                slot.predictions.append(prediction)

    def _product(self, x: Floats, matrices: PackedMatrices, index: int = 0) -> Floats:
        quantise_rows(x, self._rows)
        out = np.empty((len(x), matrices.scale.shape[1]), np.float32)
        multiply(self._tile, self._rows, matrices, index, out, False)
        return out


def _sigmoid(x: Floats) -> Floats:
    return np.asarray(np.tanh(x / 2) / 2 + 0.5, np.float32)
