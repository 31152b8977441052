"""The CPU engine: one copy of the weights, shared by a thread for each core."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.settings import DecodeSettings
from tapemill.model.cpu import jit
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, Tile
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.cpu.decoder import CpuDecoder
from tapemill.model.whisper.cpu.encoder import CpuEncoder
from tapemill.model.whisper.cpu.padding import (
    MIN_MODEL_WIDTH,
    content_frames,
    select_frames,
    selection_size,
)
from tapemill.model.whisper.cpu.weights import (
    VERSION,
    DecoderWeights,
    decoder_weights,
    encoder_weights,
)
from tapemill.model.whisper.engine import DecoderSlot, Features, Item, Result
from tapemill.model.whisper.merge_plan import Merging
from tapemill.model.whisper.shapes import FRAMES
from tapemill.threads import shared_pool


class CpuEngine:
    """Loads the encoder and the decoder on first use, as a rerun often needs only the decoder."""

    xp: Any = np
    steps_at_once = encoder_batch = 1

    def __init__(
        self,
        checkpoint: Checkpoint,
        tile: Tile,
        threads: int,
        sample_padding: bool = True,
        merging: Merging | None = None,
    ) -> None:
        is_float = tile is FLOAT_TILE
        self._sample_padding = (
            sample_padding and not is_float and checkpoint.shapes.width >= MIN_MODEL_WIDTH
        )
        self._merging = None if is_float else merging
        self.checkpoint, self.kind, self.lanes = checkpoint, tile.name, threads
        self.identity = (
            f"cpu {'float32' if is_float else 'int8'} {VERSION}{' sampled' * self._sample_padding}"
            f" {self._merging}"
        )
        self.feature_type: type[np.floating] = np.float32 if is_float else np.float16
        self._tile, self._pool = tile, shared_pool(threads)
        self._locks, self._local = (threading.Lock(), threading.Lock()), threading.local()
        self._encoder: CpuEncoder | None = None
        self._decoder_weights: DecoderWeights | None = None

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._pool.map(work, items)

    def prepare(self) -> None:
        def load() -> None:
            with contextlib.suppress(Exception):  # the error is raised again on first use
                for step in self._loaded_encoder, jit.warm_up, self._loaded_decoder:
                    if threading.main_thread().is_alive():
                        step()

        # The exit waits for the current step, as LLVM must not be torn down under it.
        threading.Thread(target=load, daemon=False).start()

    def encode(self, mel: Floats) -> Features:
        sound = content_frames(mel)
        size = selection_size(sound, bool(self._merging)) if self._sample_padding else FRAMES
        features, counts = self._loaded_encoder()(mel, select_frames(size), sound, self._merging)
        return np.repeat(features.astype(self.feature_type), counts, axis=0)

    def encode_batch(self, mels: Sequence[Floats]) -> list[Features]:
        return [self.encode(mel) for mel in mels]

    def decoder_batch(self, settings: DecodeSettings) -> int:
        return settings.batch_size

    def decoder(self, slots: int, n_group: int = 1) -> CpuDecoder:
        weights = self._loaded_decoder()
        return CpuDecoder(weights, self.checkpoint, self._tile, self._pool, slots, n_group)

    def _loaded_encoder(self) -> CpuEncoder:
        with self._locks[0]:
            if self._encoder is None:
                weights = encoder_weights(self.checkpoint, self._tile)
                self._encoder = CpuEncoder(weights, self.checkpoint.shapes, self._tile, self._pool)
        return self._encoder

    def _loaded_decoder(self) -> DecoderWeights:
        with self._locks[1]:
            if self._decoder_weights is None:
                self._decoder_weights = decoder_weights(self.checkpoint, self._tile)
        return self._decoder_weights

    def load_slot(self, features: Features) -> DecoderSlot:
        if not hasattr(self._local, "decoder"):
            # The decoder is reused, as page faults in a new one would cost more than the pass.
            self._local.decoder = self.decoder(1)
        decoder: CpuDecoder = self._local.decoder
        decoder.set_audio_features(0, features)
        return DecoderSlot(decoder)

    def start(self, array: NDArray[Any]) -> None:
        """Does nothing, because a NumPy array is computed already."""

    def fetch(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        return list(arrays)
