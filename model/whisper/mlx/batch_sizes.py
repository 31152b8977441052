"""Sizes the batches so that they fill a GPU and fit its memory."""

from dataclasses import dataclass

import mlx.core as mx

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.shapes import FRAMES, POSITIONS, Shapes

_SHARE = 0.5  # of the memory beside the weights; a draft and temporaries need the rest
_ENCODER_BATCH, _DECODER_BATCH = 8, 32  # where there is room


def device_memory() -> int | None:
    """Returns the bytes that the GPU can hold, or None on the CPU backend."""
    found = mx.device_info()
    size = found.get("max_recommended_working_set_size") or found.get("total_memory")  # Metal, CUDA
    return int(size) if size and mx.default_device().type == mx.gpu else None


@dataclass(frozen=True)
class BatchSizes:
    shapes: Shapes
    itemsize: int
    memory: int | None

    def encoder(self) -> int:
        # A layer has about 16 values for each channel, and without fused attention its scores too.
        values = FRAMES * (16 * self.shapes.width + self.shapes.heads * FRAMES)
        return self._fit(_ENCODER_BATCH, values) if self.memory else 1

    def decoder(self, settings: DecodeSettings) -> int:
        """Returns `decode.batch_size` if it is given and fits, or else a size that suits a GPU."""
        if not self.memory:
            return settings.batch_size
        given = "batch_size" in settings.model_fields_set
        keys = FRAMES + POSITIONS * settings.hypotheses
        values = 2 * keys * self.shapes.decoder_layers * self.shapes.width
        return self._fit(settings.batch_size if given else _DECODER_BATCH, values)

    def _fit(self, wanted: int, values_a_window: int) -> int:
        shapes = self.shapes
        matrices = 12 * shapes.encoder_layers + 16 * shapes.decoder_layers
        weights = (matrices * shapes.width + shapes.vocabulary) * shapes.width
        room = _SHARE * ((self.memory or 0) / self.itemsize - weights)
        return max(1, min(wanted, int(room / values_a_window)))
