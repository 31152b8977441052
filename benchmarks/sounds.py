"""Synthetic sounds without speech. Each recipe takes a random generator and returns samples."""

import numpy as np
from numpy.random import Generator

RATE = 16000
SECONDS = 12
T = np.arange(SECONDS * RATE) / RATE


def tone(*hertz: float) -> np.ndarray:
    return sum(np.sin(2 * np.pi * each * T) for each in hertz)


def glide(hertz: np.ndarray, harmonics: int = 1) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return sum(np.sin(n * phase) / n for n in range(1, harmonics + 1))


def noise(rng: Generator, slope: float = 0, low: float = 20, high: float = 8000) -> np.ndarray:
    """Returns unit-variance noise from `low` to `high` Hz, with power as frequency ** -slope."""
    hertz = np.fft.rfftfreq(len(T), 1 / RATE)
    gains = ((low <= hertz) & (hertz <= high)) * np.maximum(hertz, low) ** (-slope / 2)
    samples = np.fft.irfft(np.fft.rfft(rng.normal(size=len(T))) * gains)
    return samples / samples.std()


def drift(rng: Generator, per_second: float) -> np.ndarray:
    """Returns a random piecewise-linear curve between 0 and 1."""
    knots = np.arange(0, SECONDS + 1, 1 / per_second)
    return np.interp(T, knots, rng.random(len(knots)))


def steps(values: np.ndarray, seconds: float) -> np.ndarray:
    return values[(T / seconds).astype(int) % len(values)]


def strikes(times: np.ndarray, decay: float) -> np.ndarray:
    """Returns an envelope that jumps to 1 at each of the ascending `times`, and then decays."""
    times = np.concatenate([[-np.inf], times])
    return np.exp((times[np.searchsorted(times, T, "right") - 1] - T) / decay)


def white(rng: Generator) -> np.ndarray:
    return noise(rng)


def brown(rng: Generator) -> np.ndarray:
    return noise(rng, 2)


def pulsing_noise(rng: Generator) -> np.ndarray:
    """Returns noise that rises and falls steadily, at the rate of syllables."""
    return noise(rng, 1, 150, 4000) * (1.05 + tone(4))


def mains_hum(rng: Generator) -> np.ndarray:
    return glide(np.full(len(T), 50), 12) + 0.02 * noise(rng)


def dtmf(rng: Generator) -> np.ndarray:
    rows, columns = rng.choice([697, 770, 852, 941], 40), rng.choice([1209, 1336, 1477], 40)
    return (glide(steps(rows, 0.3)) + glide(steps(columns, 0.3))) * (T % 0.3 < 0.16)


def busy_tone(rng: Generator) -> np.ndarray:
    return tone(480, 620) * (T % 1 < 0.5) + 0.005 * noise(rng)


def wailing_siren(rng: Generator) -> np.ndarray:
    return glide(950 + 400 * tone(0.25), 4) + 0.1 * noise(rng, 2)


def clicks(rng: Generator) -> np.ndarray:
    return strikes(np.arange(0.5, SECONDS, 0.75), 0.002) * noise(rng)


def wind(rng: Generator) -> np.ndarray:
    return noise(rng, 1.5, 60, 2000) * (0.1 + drift(rng, 0.7) ** 2)


def heartbeat(rng: Generator) -> np.ndarray:
    beats = np.arange(0.3, SECONDS, 0.85)
    return strikes(beats, 0.05) * tone(55) + 0.7 * strikes(beats + 0.28, 0.04) * tone(75)


def pink(rng: Generator) -> np.ndarray:
    return noise(rng, 1)


def tape_hiss(rng: Generator) -> np.ndarray:
    return noise(rng, -0.5, 800) * (1 + 0.1 * tone(0.6)) + 0.3 * noise(rng, 2, high=90)


def chattering_noise(rng: Generator) -> np.ndarray:
    """Returns uneven, syllable-length bursts in phrases, moving between three frequency bands."""
    bands = (300, 800), (900, 1800), (2200, 3200)
    return sum(noise(rng, 0, *band) * drift(rng, 8) ** 3 for band in bands) * (T % 3 < 2.3)


def buzzing_fly(rng: Generator) -> np.ndarray:
    """Returns harmonics with a wandering pitch in the range of a voice."""
    return glide(170 + 60 * drift(rng, 3), 20) * (0.2 + drift(rng, 2))


def ring_tone(rng: Generator) -> np.ndarray:
    return tone(400, 450) * ((T % 3 < 1) & (T % 3 % 0.6 < 0.4)) + 0.005 * noise(rng)


def fax(rng: Generator) -> np.ndarray:
    handshake = glide(steps(rng.choice([1650, 1850], 4000), 1 / 300))
    parts = tone(1100) * (T < 0.5), tone(2100), handshake
    return np.select([T < 2, T < 4.6, T < 7], parts, 0.5 * noise(rng, 0, 600, 3000))


def two_tone_horn(rng: Generator) -> np.ndarray:
    return glide(steps(np.array([435, 580]), 0.6), 9) * np.hanning(len(T)) + 0.02 * noise(rng, 1)


def vinyl_crackle(rng: Generator) -> np.ndarray:
    pops = strikes(np.cumsum(rng.exponential(0.05, 300)), 0.0005) * drift(rng, 50) ** 4
    return pops * noise(rng) + 0.01 * noise(rng, 1)


def keyboard(rng: Generator) -> np.ndarray:
    keys = np.cumsum(0.07 + rng.exponential(0.13, 80))
    return strikes(keys, 0.008) * noise(rng, 0, 1200) + strikes(keys + 0.04, 0.015) * tone(310)


def rain_and_thunder(rng: Generator) -> np.ndarray:
    return noise(rng, 0.5, 400) + 8 * strikes(np.array([2, 7.5]), 1.2) * noise(rng, 2, high=400)
