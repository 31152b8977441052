"""The sizes that all Whisper models share, and those that tell them apart."""

from dataclasses import dataclass

from tapemill.types import SAMPLE_RATE

WINDOW_SAMPLES = 30 * SAMPLE_RATE
MEL_FRAMES = 3000
FRAMES = 1500  # encoder frames in a window; timestamp tokens count in these
FRAME_SAMPLES = WINDOW_SAMPLES // FRAMES
POSITIONS = 448  # tokens in a window, the prompt included
HEAD_WIDTH = 64


@dataclass(frozen=True)
class Shapes:
    n_mels: int
    width: int
    encoder_layers: int
    decoder_layers: int
    vocabulary: int

    @property
    def heads(self) -> int:
        return self.width // HEAD_WIDTH
