"""Speak each file of texts/ into a recording in archive/.

Needs `pip install piper-tts av huggingface_hub`. The voice draws random noise, so two runs give
the same words but not the same bytes.
"""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice, SynthesisConfig

HERE = Path(__file__).parent
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCE_PAUSE = 0.6  # seconds; a blank line in the text adds as much again

# path: codec, sample rate, layout, bits a second
RECORDINGS = {
    "harbour/morning.opus": ("libopus", 48000, "mono", 32000),
    "harbour/evening.mp3": ("libmp3lame", 44100, "stereo", 64000),
    "orchard/apples.flac": ("flac", 16000, "mono", 0),
    "workshop/table.m4a": ("aac", 22050, "mono", 48000),
}


def speak(voice: PiperVoice, text: str) -> NDArray[np.float32]:
    pause = np.zeros(round(SENTENCE_PAUSE * voice.config.sample_rate), np.float32)
    style = SynthesisConfig(volume=0.7, noise_scale=0.4, noise_w_scale=0.5)
    pieces = [pause]
    for line in text.splitlines():
        pieces += [chunk.audio_float_array for chunk in voice.synthesize(line, style)]
        pieces.append(pause)
    return np.concatenate(pieces, dtype=np.float32)


def write(name: str, samples: NDArray[np.float32], spoken_rate: int) -> None:
    codec, rate, layout, bit_rate = RECORDINGS[name]
    path = HERE / "archive" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = spoken_rate, 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=bit_rate)
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def main() -> None:
    model = hf_hub_download("rhasspy/piper-voices", VOICE)
    voice = PiperVoice.load(model, hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json"))
    for name in RECORDINGS:
        text = (HERE / "texts" / f"{name}.txt").read_text()
        write(name, speak(voice, text), voice.config.sample_rate)


if __name__ == "__main__":
    main()
