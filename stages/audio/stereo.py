"""Mixes two channels to their mean, unless that would cancel the sound or bury it in noise."""

from dataclasses import dataclass

import numpy as np

from tapemill.stages.audio.chunks import (
    EPSILON,
    FRAME,
    SPEECH_BINS,
    TICK,
    Chunk,
    Floats,
    Spectra,
    around_ticks,
    crossfade,
    decibels,
    power,
    speech_spectra,
)

MARGIN = 8  # ticks
MAX_LAG = 64  # samples; microphones this far apart disagree in phase without being inverted

# Thresholds for the correlation between the channels.
IN_PHASE, OUT_OF_PHASE, MIRRORED = 0.3, -0.4, -0.95
# In dB.
NOISE_SWING = 5.0  # the level of steady noise varies by less than this
SPEECH_SWING = 10.0  # the level of speech varies by more than this
HARMLESS_NOISE = 20.0  # noise this far below the other channel's speech may stay in the mix


@dataclass(frozen=True)
class _MixWeights:
    left: float = 0.5
    right: float = 0.5
    lag: int = 0  # samples by which the right channel is late


_MEAN = _MixWeights()


class StereoMixer:
    """Mixes chunks given as mid and side, so that the usual mean is free and exact."""

    margin = MARGIN

    def __init__(self) -> None:
        self._mix: _MixWeights | None = None
        self._lag: int | None = None  # None while the channels agree in polarity
        self._was_active = np.zeros(2, bool)  # whether each channel has held more than steady noise
        self._dropped: int | None = None  # a dead channel that is worth leaving out
        self._inverted = False

    @staticmethod
    def mid_and_side(frames: Floats) -> Floats:
        """Converts left and right [frames, 2] to mid and side [2, frames]."""
        left, right = frames.T
        both: Floats = np.stack([left + right, left - right]) * np.float32(0.5)
        return both

    @property
    def flags(self) -> set[str]:
        found = {"opposite_polarity": self._inverted, "dead_channel": self._was_active.sum() == 1}
        return {flag for flag, holds in found.items() if holds}

    def __call__(self, chunk: Chunk) -> Floats:
        if not chunk.samples[1].any() and self._mix in (None, _MEAN):  # mono, stored twice
            self._dropped = None
            self._was_active |= chunk.samples[0].any()
            return chunk.channel(0)
        mid, side = speech_spectra(chunk.samples)
        spectra = np.stack([mid + side, mid - side])
        powers = power(spectra).sum(axis=2)
        self._find_dead(powers[:, : max(chunk.samples.shape[1] // FRAME, 1)])
        parts = []
        for tick, lag in zip(chunk.ticks, self._lags(spectra, powers, chunk.ticks), strict=True):
            mix = _MEAN if lag is None else _MixWeights(0.5, -0.5, lag)
            if self._dropped is not None:
                mix = _MixWeights(self._dropped, 1 - self._dropped)
            start, stop = tick * TICK, min((tick + 1) * TICK, chunk.stop)
            part = _apply_mix(chunk.samples, start, stop, mix)
            if self._mix not in (None, mix):
                part = crossfade(_apply_mix(chunk.samples, start, stop, self._mix or mix), part)
            parts.append(part)
            self._mix = mix
        return np.concatenate(parts)

    def _find_dead(self, powers: Floats) -> None:
        if self._was_active.all() or powers.shape[1] < TICK // FRAME:
            return
        # Use three frames at a time, so that a click does not count and noise averages out.
        triples = np.lib.stride_tricks.sliding_window_view(decibels(powers), 3, axis=1)
        floor = np.percentile(triples.mean(axis=2), 10, axis=1)
        top = triples.min(axis=2).max(axis=1)
        # Mid and side carry rounding errors from one channel into the other.
        self._was_active |= (top - floor > NOISE_SWING) & (top > top.max() - 80)
        dead = int(self._was_active.argmin())
        if self._was_active.sum() != 1:
            self._dropped = None
        elif (
            top[1 - dead] - floor[1 - dead] > SPEECH_SWING
            and floor[dead] > top[1 - dead] - HARMLESS_NOISE
        ):
            self._dropped = dead

    def _lags(self, spectra: Spectra, powers: Floats, ticks: range) -> list[int | None]:
        """Returns, per tick, the lag at which the channels have opposite polarity, or else None."""
        frames_per_tick = TICK // FRAME
        cross = (
            (spectra[0].conj() * spectra[1])
            .reshape(-1, frames_per_tick, spectra.shape[2])
            .sum(axis=1)
        )
        scale = np.sqrt(
            powers.reshape(2, -1, frames_per_tick).sum(axis=2) + np.float32(EPSILON)
        ).prod(axis=0)
        correlation = cross.real.sum(axis=1) / scale
        if self._lag is None and correlation.min() > 0:
            return [None] * len(ticks)
        curves = _correlations(cross)
        # Music has moments of opposed phase, so the ticks before or after must agree.
        nearby = around_ticks(
            np.repeat(np.vstack([curves.T, scale]), frames_per_tick, axis=1), MARGIN
        )
        lags = []
        for tick in ticks:
            own, near = curves[tick] / scale[tick], nearby[:, tick, ::frames_per_tick]
            if self._lag is not None and own[MAX_LAG + self._lag] > IN_PHASE:
                self._lag = None
            elif self._lag is None and own.min() < OUT_OF_PHASE:
                for sums in near[:, : MARGIN + 1].sum(axis=1), near[:, MARGIN:].sum(axis=1):
                    lag = _inversion_lag(sums[:-1] / sums[-1])
                    if lag is not None and own[MAX_LAG + lag] < OUT_OF_PHASE:
                        self._lag, self._inverted = lag, True
            elif self._lag is not None and (lag := _inversion_lag(own)) is not None:
                drifted = own[MAX_LAG + lag] < own[MAX_LAG + self._lag] - 0.1
                self._lag = lag if drifted else self._lag
            lags.append(self._lag)
        return lags


def _correlations(cross: Spectra) -> Floats:
    """Converts cross-spectra [ticks, bins] to correlations [ticks, lags], centred on lag 0."""
    whole = np.fft.irfft(np.pad(cross, ((0, 0), (SPEECH_BINS.start, 0))), FRAME) * (FRAME / 2)
    return np.asarray(whole[:, np.arange(-MAX_LAG, MAX_LAG + 1)], np.float32)


def _inversion_lag(curve: Floats) -> int | None:
    """Returns the lag at which the correlation shows inverted polarity, or None.

    A plain delay also makes a trough, but that trough lies beside a higher peak.
    """
    if curve[MAX_LAG] < MIRRORED and curve[MAX_LAG] < curve.min() + 0.01:
        return 0
    lag = int(curve.argmin()) - MAX_LAG
    opposed = curve.min() < min(OUT_OF_PHASE, -1.1 * curve.max()) and abs(lag) <= MAX_LAG // 4
    return lag if opposed else None


def _apply_mix(samples: Floats, start: int, stop: int, mix: _MixWeights) -> Floats:
    mid, side = samples
    if mix == _MEAN:
        return np.asarray(mid[start:stop])
    late = np.arange(start, stop) + mix.lag
    right = mid.take(late, mode="clip") - side.take(late, mode="clip")
    return np.asarray(mix.left * (mid[start:stop] + side[start:stop]) + mix.right * right)
