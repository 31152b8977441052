"""Speaks the example texts into recordings. usage: make_archive.py [archive] [dialogues]

Needs `pip install piper-tts av huggingface_hub`. The voices draw random noise, so two runs give
the same words but not the same bytes.
"""

import sys
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice, SynthesisConfig

HERE = Path(__file__).parent
VOICES = ("ljspeech", "john")  # the first reads the archive, and opens each dialogue
SENTENCE_PAUSE = 0.6  # seconds; a blank line in the text adds as much again

# path: codec, sample rate, layout, bits a second
RECORDINGS = {
    "harbour/morning.opus": ("libopus", 48000, "mono", 32000),
    "harbour/evening.mp3": ("libmp3lame", 44100, "stereo", 64000),
    "orchard/apples.flac": ("flac", 16000, "mono", 0),
    "workshop/table.m4a": ("aac", 22050, "mono", 48000),
}
DIALOGUES = {
    "interviews/mill.opus": ("libopus", 48000, "mono", 24000),
    "calls/order.opus": ("libopus", 8000, "stereo", 32000),  # each speaker on a channel
}


def load_voice(name: str) -> PiperVoice:
    file = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", f) for f in (file, f"{file}.json"))
    )


def speak(voice: PiperVoice, text: str) -> NDArray[np.float32]:
    pause = np.zeros(round(SENTENCE_PAUSE * voice.config.sample_rate), np.float32)
    style = SynthesisConfig(volume=0.7, noise_scale=0.4, noise_w_scale=0.5)
    pieces = [pause]
    for line in text.splitlines():
        pieces += [chunk.audio_float_array for chunk in voice.synthesize(line, style)]
        pieces.append(pause)
    return np.concatenate(pieces, dtype=np.float32)


def write(path: Path, channels: NDArray[np.float32], spoken_rate: int, encoding: tuple) -> None:
    codec, rate, layout, bit_rate = encoding
    path.parent.mkdir(parents=True, exist_ok=True)
    spoken = "mono" if len(channels) == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=spoken)
    frame.sample_rate, frame.pts = spoken_rate, 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=bit_rate)
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def make_archive() -> None:
    voice = load_voice(VOICES[0])
    for name, encoding in RECORDINGS.items():
        samples = speak(voice, (HERE / "texts" / f"{name}.txt").read_text())
        write(HERE / "archive" / name, samples[None], voice.config.sample_rate, encoding)


def make_dialogues() -> None:
    """The voices take turns, line by line. A mono dialogue gets its turns as an RTTM file."""
    voices = list(map(load_voice, VOICES))
    rate = voices[0].config.sample_rate
    pause = round(SENTENCE_PAUSE * rate)
    for name, encoding in DIALOGUES.items():
        path, channels, turns = HERE / name, np.zeros((2, pause), np.float32), []
        for number, line in enumerate(path.with_suffix(".txt").read_text().splitlines()):
            speaker, _, text = line.partition(": ")
            samples = speak(voices[number % 2], text)[pause:]
            times = f"{channels.shape[1] / rate:.2f} {(len(samples) - pause) / rate:.2f}"
            turns.append(f"SPEAKER {path.stem} 1 {times} <NA> <NA> {speaker} <NA> <NA>\n")
            channels = np.pad(channels, ((0, 0), (0, len(samples))))
            channels[number % 2, -len(samples) :] = samples
        if encoding[2] == "mono":
            channels = channels.sum(axis=0, keepdims=True)
            path.with_suffix(".rttm").write_text("".join(turns))
        write(path, channels, rate, encoding)


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["archive", "dialogues"]:
        {"archive": make_archive, "dialogues": make_dialogues}[kind]()
