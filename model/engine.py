"""What an engine must do. Decoding and alignment are written once, against this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tapemill.model.checkpoint import Checkpoint

Array: TypeAlias = Any  # of the engine's own module, perhaps on a device and not yet computed
Integers: TypeAlias = NDArray[np.intp]
Features: TypeAlias = NDArray[np.floating]  # [1500, width], in the engine's `feature_type`
Item = TypeVar("Item")
Result = TypeVar("Result")


class Decoder(Protocol):
    """Each slot holds a window and `width` rows of tokens: row = slot * width + hypothesis."""

    def set_audio_features(self, slot: int, features: Features) -> None:
        """Project a window's cross-attention keys and values, replacing what the slot held."""

    def reorder(self, slot: int, parents: Sequence[int]) -> None:
        """Give hypothesis i the tokens that hypothesis parents[i] has so far.

        They may be shared rather than copied: a row that rolls back over tokens that others
        inherited spoils those others from that position on.
        """

    def step(
        self,
        tokens: Array,
        positions: Integers,
        counts: Integers,
        logit_columns: Integers | None = None,
    ) -> Array:
        """Write tokens[row, :counts[row]] from positions[row] on. To roll back, write earlier.

        Gives float32 logits [row, column, token] for the rows whose count is not 0: for every
        column, where those past a row's count mean nothing, or for the column read[row] alone.
        Logits are exact up to a constant for each row and column.
        """

    def attend(
        self, slot: int, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[Array, Array]:
        """A teacher-forced pass, which writes over the slot's first row.

        Gives the cross-attention scores of each (layer, head) before the softmax, as float32
        [head, token, frame], and the logits [token, vocabulary].
        """


@dataclass(frozen=True)
class DecoderSlot:
    """A window whose keys and values are projected. Whatever is asked of it here reuses them."""

    decoder: Decoder
    slot: int = 0
    slots: int = 1
    n_group: int = 1

    def feed(
        self, xp: Any, tokens: Sequence[int], position: int, all_positions: bool = False
    ) -> Array:
        """Write the slot's first row. Gives the logits after every token, or after the last."""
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
    """A checkpoint, ready to run. Call its methods only from inside `map`."""

    checkpoint: Checkpoint
    xp: Any  # the array module: NumPy, or one with the same functions
    kind: str  # what does its arithmetic: the name of a tile, or `mlx`
    identity: str  # all that decides its results besides the checkpoint
    feature_type: type[np.floating]
    lanes: int  # decoders that can run side by side

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Do independent pieces of work on the engine's threads."""

    def prepare(self) -> None:
        """Both halves of the model will be needed. Call it from anywhere; it does not wait."""

    def encode(self, mel: NDArray[np.float32]) -> Features:
        """`mel` is [3000, bands]."""

    def decoder(self, slots: int, n_group: int = 1) -> Decoder: ...

    def load_slot(self, features: Features) -> DecoderSlot:
        """In a decoder of its own, which holds it until this thread next asks for one."""

    def fetch(self, *arrays: Array) -> list[NDArray[Any]]:
        """Compute the arrays, in one evaluation, and bring them to NumPy."""
