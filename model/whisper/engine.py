"""The interface of an engine. Decoding and alignment are written once, against it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.checkpoint import Checkpoint

Array: TypeAlias = Any  # an array of `Engine.xp`; it may be on a device and not yet computed
Integers: TypeAlias = NDArray[np.intp]
Features: TypeAlias = NDArray[np.floating]  # [1500, width], in the engine's `feature_type`
Item = TypeVar("Item")
Result = TypeVar("Result")


class Decoder(Protocol):
    """Runs Whisper's text decoder over a batch of slots.

    Each slot holds one window and `n_group` rows of tokens, one for each hypothesis. Rows are
    numbered slot * n_group + hypothesis.
    """

    def set_audio_features(self, slot: int, features: Features) -> None:
        """Projects a window's cross-attention keys and values, replacing what the slot held."""

    def reorder(self, slot: int, parents: Sequence[int]) -> None:
        """Gives hypothesis i the tokens that hypothesis parents[i] has so far.

        The cache entries may be shared rather than copied. If a row then rolls back over tokens
        that other rows inherited, those rows are invalid from that position on.
        """

    def step(
        self,
        tokens: Array,
        positions: Integers,
        counts: Integers,
        logit_columns: Integers | None = None,
    ) -> Array:
        """Feeds each row tokens[row, :counts[row]] at positions[row], and returns the logits.

        To roll back, feed tokens at an earlier position.

        The logits are float32 [row, column, token], and leave out the rows whose count is 0. They
        cover every column, though those past a row's count are meaningless. With `logit_columns`,
        they cover only the column logit_columns[row]. Logits are exact up to a constant for each
        row and column.
        """

    def trial(self, slot: int, start: int, stop: int) -> AbstractContextManager[None]:
        """Says that the tokens fed inside it, at these positions of the slot, are only tried.

        If `attend` can reuse earlier steps, it still can afterwards. For `step`, the slot counts as
        rolled back to `start`.
        """

    def attend(
        self, slot: int, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[Array, Array]:
        """Runs a teacher-forced pass, and returns cross-attention scores and logits.

        The scores are those of each (layer, head) before the softmax, as float32 [head, token,
        frame]. The logits are [token, vocabulary]. The pass overwrites the slot's first row.
        """


@dataclass(frozen=True)
class DecoderSlot:
    """A decoder's slot that holds one window, whose keys and values every call here reuses."""

    decoder: Decoder
    slot: int = 0
    slots: int = 1
    n_group: int = 1

    def feed(
        self, xp: Any, tokens: Sequence[int], position: int, all_positions: bool = False
    ) -> Array:
        """Feeds tokens to the slot's first row from `position` on, and returns the logits.

        The logits are [column, token]: a column for the last token, or with `all_positions` one for
        every token.
        """
        row, rows = self.slot * self.n_group, self.slots * self.n_group
        batch = np.zeros((rows, len(tokens)), np.intp)
        positions, counts = np.zeros((2, rows), np.intp)
        batch[row], positions[row], counts[row] = tokens, position, len(tokens)
        last = None if all_positions else np.maximum(counts - 1, 0)
        return self.decoder.step(xp.array(batch), positions, counts, last)[0]

    def attend(
        self, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[Array, Array]:
        return self.decoder.attend(self.slot, tokens, heads)


class Engine(Protocol):
    """A checkpoint that is ready to run. Call its methods only from inside `map`."""

    checkpoint: Checkpoint
    xp: Any  # the array module: NumPy, or one with the same functions
    kind: str  # the name of the CPU engine's tile, or `mlx`
    identity: str  # names everything but the checkpoint that affects its results
    feature_type: type[np.floating]
    lanes: int  # the number of decoders that can run in parallel
    steps_at_once: int  # decoder steps that are worth queueing before their tokens are fetched
    encoder_batch: int  # windows that are worth encoding together

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Calls `work` on each item on the engine's threads, and returns the results in order."""

    def prepare(self) -> None:
        """Lets the engine start loading its weights. It returns at once, and needs no `map`."""

    def encode(self, mel: NDArray[np.float32]) -> Features:
        """Returns the encoder features of a log-mel spectrogram of shape [3000, n_mels]."""

    def encode_batch(self, mels: Sequence[NDArray[np.float32]]) -> list[Features]:
        """Does `encode` for up to `encoder_batch` windows."""

    def decoder_batch(self, settings: DecodeSettings) -> int:
        """Returns the most windows that one decoder should hold."""

    def decoder(self, slots: int, n_group: int = 1) -> Decoder: ...

    def load_slot(self, features: Features) -> DecoderSlot:
        """Returns a slot that holds these features, valid until this thread calls this again."""

    def start(self, array: Array) -> None:
        """Has the device begin to compute an array, and returns at once."""

    def fetch(self, *arrays: Array) -> list[NDArray[Any]]:
        """Computes the arrays in one evaluation, and returns them as NumPy arrays."""
