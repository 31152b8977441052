"""Sound that is not plain speech, at 16 kHz, and the same at every run."""

import numpy as np
from scipy import linalg, signal

RATE = 16000


def hiss(seconds, level=0.0005):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE))


def ringing(seconds):
    t = np.arange(round(seconds * RATE)) / RATE
    return 0.3 * np.sin(2 * np.pi * 425 * t) * (t % 3 < 2)


def music(seconds):
    """Plucked chords, four to a second."""
    rng, t = np.random.default_rng(1), np.arange(RATE // 4) / RATE
    beats = []
    for _ in range(round(4 * seconds)):
        pitches = 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12, 14, 16], 3) / 12)
        partials = [np.sin(2 * np.pi * k * pitch * t) / k for pitch in pitches for k in (1, 2, 3)]
        beats.append(0.06 * np.exp(-6 * t) * sum(partials))
    return np.concatenate(beats)


def clapping(seconds):
    rng, count = np.random.default_rng(2), round(seconds * RATE)
    claps = np.convolve(rng.random(count) < 0.002, np.exp(-np.arange(400) / 60))[:count]
    return 0.1 * claps * rng.normal(size=count)


def breath(seconds=0.6):
    count = round(seconds * RATE)
    return 0.08 * np.hanning(count) * np.random.default_rng(3).normal(size=count)


def vowel(seconds):
    """One voiced syllable. Drawn out, it is a filler such as "uh"."""
    t = np.arange(round(seconds * RATE)) / RATE
    partials = [np.sin(2 * np.pi * 120 * k * t) / (1 + abs(k - 5)) for k in range(1, 14)]
    return 0.1 * np.sqrt(np.hanning(len(t))) * sum(partials)


def whispered(voice):
    """Sends noise through each frame's vocal tract, as linear prediction estimates it."""
    out, taper, rng = np.zeros(len(voice)), np.hanning(512), np.random.default_rng(0)
    for at in range(0, len(voice) - 513, 128):
        frame = np.diff(voice[at : at + 513]) * taper
        lags = np.correlate(frame, frame, "full")[511:530]
        lags[0] = lags[0] * 1.0001 + 1e-12
        tract = linalg.solve_toeplitz(lags[:-1], lags[1:])
        gain = np.sqrt(max(lags[0] - tract @ lags[1:], 0))
        out[at : at + 512] += taper * signal.lfilter([gain], [1, *-tract], rng.normal(size=512))
    return out * voice.std() / out.std() / 10
