"""Runs Parakeet on the CPU engine or on MLX, and keeps it loaded for the next call."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.settings import EngineSettings
from tapemill.model.cpu import jit
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, choose_tile
from tapemill.model.engines import engine_name, no_mlx
from tapemill.model.parakeet.checkpoint import Checkpoint, load_checkpoint
from tapemill.model.parakeet.cpu import CpuEncoder
from tapemill.model.parakeet.transducer import DecoderWeights, Transducer, decoder_weights
from tapemill.threads import available_cores, shared_pool

VERSION = 1  # raise it when any result changes

_LOADING = threading.Lock()


class Engine:
    """Loads the encoder and the decoder on first use, as a rerun often needs only the decoder."""

    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self.checkpoint, self.pool = checkpoint, shared_pool(settings.threads or available_cores())
        self._new_encoder: Callable[[], Callable[[Floats], Floats]]
        if engine_name(settings) == "cpu":
            self._tile, self.encoder_pool = (
                choose_tile(settings.precision, settings.tile),
                self.pool,
            )
            self._new_encoder = functools.partial(CpuEncoder, checkpoint, self._tile, self.pool)
            is_exact = self._tile is FLOAT_TILE
            self.identity = f"cpu {'float32' if is_exact else 'int8'} {VERSION}"
        else:
            from tapemill.model.mlx import MLX_THREAD

            try:
                from tapemill.model.parakeet.mlx import MlxEncoder, on_gpu
            except ImportError as error:
                raise no_mlx(error) from error
            half = settings.precision == "float16" or (settings.precision == "auto" and on_gpu())
            self._tile, self.encoder_pool, is_exact = FLOAT_TILE, MLX_THREAD, not half
            self._new_encoder = functools.partial(MlxEncoder, checkpoint, half)
            self.identity = f"mlx {half=} {on_gpu()=} {VERSION}"
        self._feature_type = np.float32 if is_exact else np.float16
        self._locks = threading.Lock(), threading.Lock()
        self._encoder: Callable[[Floats], Floats] | None = None
        self._decoder_weights: DecoderWeights | None = None

    def prepare(self) -> None:
        """Starts to load the weights, unless only the MLX thread may."""

        def load() -> None:
            with contextlib.suppress(Exception):  # the error is raised again on first use
                self._loaded_encoder()
                jit.warm_up()

        if self.encoder_pool is self.pool:
            threading.Thread(target=load, daemon=False).start()

    def encode(self, mel: Floats) -> NDArray[Any]:
        """Returns features[frame, width]. Call it from inside `encoder_pool.map`."""
        return self._loaded_encoder()(mel).astype(self._feature_type)

    def transducer(self) -> Transducer:
        with self._locks[1]:
            if self._decoder_weights is None:
                self._decoder_weights = decoder_weights(self.checkpoint, self._tile)
        return Transducer(self.checkpoint, self._decoder_weights, self._tile)

    def _loaded_encoder(self) -> Callable[[Floats], Floats]:
        with self._locks[0]:
            if self._encoder is None:
                self._encoder = self._new_encoder()
        return self._encoder


_engine = functools.lru_cache(maxsize=2)(Engine)


def load_engine(model: str, settings: EngineSettings) -> Engine:
    with _LOADING:  # so that concurrent callers get the same engine
        return _engine(load_checkpoint(model), settings)
