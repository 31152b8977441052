"""Signals and measures that the tests of mixing, leakage and levels share."""

import numpy as np

from tapemill.stages.audio import AudioSelection
from tapemill.stages.audio.convert import convert
from tapemill.stages.audio.timeline import DecodedAudio

RATE = 16000


def converted(*channels, choice=None, layout="", rate=RATE, packet=1 << 30):
    """Returns the samples and the info that a file of these channels would give."""
    frames, blocks = np.stack(channels, axis=1).astype(np.float32), []
    decoded = (
        DecodedAudio(frames[start : start + packet], rate, "test", layout=tuple(layout.split()))
        for start in range(0, len(frames), packet)
    )
    info = convert(decoded, blocks.append, choice or AudioSelection(), set())
    return np.concatenate(blocks), info


def hiss(like, level=3e-4, seed=0):
    return np.random.default_rng(seed).normal(0, level, len(like))


def chord(like):
    """Returns a stand-in for music that is as loud as `like` and swells gently."""
    time = np.arange(len(like)) / RATE
    notes = sum(np.sin(2 * np.pi * pitch * time) for pitch in (262, 330, 392, 784, 1320))
    notes *= 1 + 0.5 * np.sin(2 * np.pi * time)
    return notes * like.std() / notes.std()


def level(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)) + 1e-20)


def share(samples, voice):
    """Returns the gain of `voice` within the samples, ignoring its sign."""
    return abs(samples @ voice / (voice @ voice))


def purity(samples, voice):
    """Returns by how many dB `voice` exceeds everything else in the samples."""
    part = voice * (samples @ voice / (voice @ voice))
    return level(part) - level(samples - part)
