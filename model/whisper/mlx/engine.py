"""The MLX engine. One thread owns every array, as a graph made in one thread fails in another."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from tapemill.configs.settings import DecodeSettings
from tapemill.model.mlx import BUFFER_CACHE_BYTES, MLX_THREAD
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.engine import DecoderSlot, Features, Item, Result
from tapemill.model.whisper.merge_plan import Merging
from tapemill.model.whisper.mlx.batch_sizes import BatchSizes, device_memory
from tapemill.model.whisper.mlx.encoder import encode
from tapemill.model.whisper.mlx.network import MlxDecoder
from tapemill.model.whisper.mlx.weights import Weights

VERSION = 3  # raise it when any result changes


class MlxEngine:
    """Loads the encoder and the decoder on first use, as a rerun often needs only the decoder."""

    xp: Any = mx
    kind, lanes = "mlx", 1
    steps_at_once = 4  # more would waste steps on rows that have ended

    def __init__(self, checkpoint: Checkpoint, precision: str, merging: Merging | None) -> None:
        on_gpu = mx.default_device().type == mx.gpu
        # A CPU is slower in 16 bits.
        half = precision == "float16" or (precision == "auto" and on_gpu)
        self.checkpoint, self._dtype = checkpoint, mx.float16 if half else mx.float32
        self.feature_type: type[np.floating] = np.float16 if half else np.float32
        self._merging = merging if half else None
        self._sizes = BatchSizes(checkpoint.shapes, self._dtype.size, device_memory())
        self.encoder_batch = self._sizes.encoder()
        quantised = any(name.endswith(".scales") for name in checkpoint.tensors)
        self.identity = (
            f"mlx {self.feature_type.__name__} {on_gpu=} {quantised=} {VERSION} {self._merging}"
        )
        mx.set_cache_limit(BUFFER_CACHE_BYTES)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return MLX_THREAD.map(work, items)

    def prepare(self) -> None:
        """Does nothing, because only the MLX thread may load weights, and it does so on demand."""

    def encode(self, mel: NDArray[np.float32]) -> Features:
        return self.encode_batch([mel])[0]

    def encode_batch(self, mels: Sequence[NDArray[np.float32]]) -> list[Features]:
        return encode(self.encoder_weights, self.checkpoint.shapes, mels, self._merging)

    def decoder_batch(self, settings: DecodeSettings) -> int:
        return self._sizes.decoder(settings)

    def decoder(self, slots: int, n_group: int = 1) -> MlxDecoder:
        return MlxDecoder(self.decoder_weights, self.checkpoint.shapes, slots, n_group)

    def load_slot(self, features: Features) -> DecoderSlot:
        decoder = self.decoder(1)
        decoder.set_audio_features(0, features)
        return DecoderSlot(decoder)

    def start(self, array: mx.array) -> None:
        mx.async_eval(array)  # type: ignore[no-untyped-call]

    def fetch(self, *arrays: mx.array) -> list[NDArray[Any]]:
        mx.eval(*arrays)
        return [np.array(array) for array in arrays]

    @functools.cached_property
    def encoder_weights(self) -> Weights:
        return Weights(self.checkpoint, "encoder", self._dtype)

    @functools.cached_property
    def decoder_weights(self) -> Weights:
        return Weights(self.checkpoint, "decoder", self._dtype)
