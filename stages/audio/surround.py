"""Mixes three or more channels, following the voices.

A layout is a hint and no more: field recorders call their six microphones 5.1 too.
"""

import numpy as np
from numpy.typing import NDArray

from tapemill.stages.audio.chunks import (
    FRAME,
    TICK,
    TINY,
    Chunk,
    Floats,
    around_ticks,
    decibels,
    fade,
    power,
    voice_spectra,
)

MARGIN = 8  # ticks
NEAR = 2  # ticks
OPPOSED = -0.4  # correlation
RUMBLE = 0.01  # a true LFE channel has less of its power than this among the frequencies of voices

# In dB. A channel's swing is from its quiet frames to its loud ones.
STEADY = 8.0  # the swing of mere noise is less
SPOKEN = 24.0  # that of clear speech is often more, and that of most music is not
VOICED = 12.0  # that of clear speech is never less
FAINT = 25.0  # a centre this far under another channel does not lead
PAIRED = 6.0  # the two sides of music or ambience differ less

_USUAL = {  # where a file names no layout: the order of WAV and FLAC
    3: "FL FR FC",
    5: "FL FR FC BL BR",
    6: "FL FR FC LFE BL BR",
    7: "FL FR FC LFE BC SL SR",
    8: "FL FR FC LFE BL BR SL SR",
}
_PAIRS = ("FL", "FR"), ("BL", "BR"), ("SL", "SR"), ("FLC", "FRC"), ("TFL", "TFR"), ("TBL", "TBR")

Mask = NDArray[np.bool_]


class Surround:
    margin = MARGIN

    def __init__(self, channels: int, layout: tuple[str, ...]) -> None:
        names = list(layout) if {"FL", "FC"} & set(layout) else _USUAL.get(channels, "").split()
        self._centre = names.index("FC") if "FC" in names else None
        self._lfe = np.isin(np.arange(channels), [n for n, x in enumerate(names) if "LFE" in x])
        self._pairs = [[names.index(x) for x in pair] for pair in _PAIRS if set(pair) <= set(names)]
        self._signs = np.ones(channels, np.float32)
        self._weights: Floats | None = None
        self._samples = 0

    @property
    def flags(self) -> set[str]:
        """Damage can decode as a moment of surround."""
        return {"multichannel"} if self._samples > TICK else set()

    def __call__(self, chunk: Chunk) -> Floats:
        self._samples += chunk.stop - chunk.start
        spectra = voice_spectra(chunk.samples)
        whole = max(chunk.samples.shape[1] // FRAME, 1)  # padding would count as a swing
        levels = decibels(power(spectra).sum(axis=2))[:, :whole]
        levels = np.pad(levels, ((0, 0), (0, spectra.shape[1] - whole)), mode="symmetric")
        wide, near = around_ticks(levels, MARGIN), around_ticks(levels, NEAR)
        floors, tops = _range(wide)
        spoken = (tops - floors > SPOKEN).sum(axis=1) > min(NEAR, wide.shape[1] - 1)
        in_band = power(spectra).sum(axis=(1, 2)) / (whole * FRAME)
        usable = ~self._lfe | (in_band > RUMBLE * chunk.samples.var(axis=1))
        each, parts = TICK // FRAME, []
        for tick in chunk.ticks:
            heard = self._choose(wide[:, tick], near[:, tick], spoken, usable)
            around = spectra[:, max(tick - NEAR, 0) * each : (tick + NEAR + 1) * each]
            flat = around.reshape(len(around), -1)
            weights = self._weigh(heard, (flat @ flat.conj().T).real)
            samples = chunk.samples[:, tick * TICK : min((tick + 1) * TICK, chunk.stop)]
            part = weights @ samples
            parts.append(part if self._weights is None else fade(self._weights @ samples, part))
            self._weights = weights
        return np.concatenate(parts)

    def _choose(self, wide: Floats, near: Floats, spoken: Mask, usable: Mask) -> Mask:
        """Which channels are heard, from their levels [channels, frames] around a tick."""
        floor, top = _range(wide)
        highest = top.max(where=usable, initial=top.min())
        swing = np.where(usable & (top > highest - 60), top - floor, 0)
        voiced: Mask = spoken & (swing > VOICED)
        centre = self._centre
        if centre is None or swing[centre] < STEADY or top[centre] < highest - FAINT:
            heard: Mask = usable & ~self._lfe | voiced
            return heard & (swing > STEADY) if voiced.any() else heard
        if not voiced[centre]:  # it may be noisy speech, and so may the others
            voiced |= ~self._lfe & (swing > max(swing[centre] - STEADY / 2, STEADY))
        speaking = near[centre].max() > floor[centre] + swing[centre] / 2
        if speaking and swing[centre] > VOICED:
            for pair in self._pairs:
                left, right = wide[pair]
                loud = np.maximum(left, right) > top[pair].max() - SPOKEN
                outspoken = not spoken[centre] and voiced[pair].any()
                if np.abs(left - right)[loud].mean() < PAIRED and not outspoken:
                    voiced[pair] = False
        voiced[centre] = True
        return voiced

    def _weigh(self, heard: Mask, products: Floats) -> Floats:
        """So that no channel cancels another, and the sum is as loud as its loudest part."""
        powers = products.diagonal() * heard
        lead = int(powers.argmax())
        alike = products[lead] / (np.sqrt(powers[lead]) * np.sqrt(products.diagonal()) + TINY)
        self._signs[heard & (alike * self._signs * self._signs[lead] < OPPOSED)] *= -1
        weights: Floats = self._signs * heard
        total = float(weights @ products @ weights)
        scale = min(np.sqrt(powers[lead] / total), 1) if total > TINY else 1 / max(heard.sum(), 1)
        return weights * np.float32(scale)


def _range(levels: Floats) -> tuple[Floats, Floats]:
    """The quiet and the loud level along the last axis. A click is too short to count."""
    ranked = np.sort(levels, axis=-1)
    return ranked[..., ranked.shape[-1] // 10], ranked[..., -4]
