"""Mixes three or more channels, favouring those that hold speech.

The layout is only a hint, as field recorders also label their six microphones 5.1.
"""

import numpy as np
from numpy.typing import NDArray

from tapemill.stages.audio.chunks import (
    EPSILON,
    FRAME,
    TICK,
    Chunk,
    Floats,
    around_ticks,
    crossfade,
    decibels,
    power,
    speech_spectra,
)

MARGIN = 8  # ticks
NEAR = 2  # ticks
OUT_OF_PHASE = -0.4  # correlation
MAX_LFE_SPEECH_SHARE = 0.01  # a true LFE channel has less of its power in the speech band

# In dB. A channel's swing is the difference between its loud frames and its quiet ones.
NOISE_SWING = 8.0  # steady noise swings less than this
SPEECH_SWING = 24.0  # clear speech often swings more than this, and most music does not
MIN_SPEECH_SWING = 12.0  # clear speech never swings less than this
MAX_CENTRE_DEFICIT = 25.0  # a centre this far under another channel does not lead
MAX_PAIR_DIFFERENCE = 6.0  # the left and right of music or ambience differ by less than this

_DEFAULT_LAYOUTS = {  # where a file names no layout: the order of WAV and FLAC
    3: "FL FR FC",
    5: "FL FR FC BL BR",
    6: "FL FR FC LFE BL BR",
    7: "FL FR FC LFE BC SL SR",
    8: "FL FR FC LFE BL BR SL SR",
}
_PAIRS = ("FL", "FR"), ("BL", "BR"), ("SL", "SR"), ("FLC", "FRC"), ("TFL", "TFR"), ("TBL", "TBR")

Mask = NDArray[np.bool_]


class SurroundMixer:
    margin = MARGIN

    def __init__(self, channels: int, layout: tuple[str, ...]) -> None:
        names = (
            list(layout)
            if {"FL", "FC"} & set(layout)
            else _DEFAULT_LAYOUTS.get(channels, "").split()
        )
        self._centre = names.index("FC") if "FC" in names else None
        self._lfe = np.isin(np.arange(channels), [n for n, x in enumerate(names) if "LFE" in x])
        self._pairs = [[names.index(x) for x in pair] for pair in _PAIRS if set(pair) <= set(names)]
        self._signs = np.ones(channels, np.float32)
        self._weights: Floats | None = None
        self._samples = 0

    @property
    def flags(self) -> set[str]:
        """Ignores a single tick of surround, as damaged data can decode that way."""
        return {"multichannel"} if self._samples > TICK else set()

    def __call__(self, chunk: Chunk) -> Floats:
        self._samples += chunk.stop - chunk.start
        spectra = speech_spectra(chunk.samples)
        whole = max(chunk.samples.shape[1] // FRAME, 1)  # padding would count as a swing
        levels = decibels(power(spectra).sum(axis=2))[:, :whole]
        levels = np.pad(levels, ((0, 0), (0, spectra.shape[1] - whole)), mode="symmetric")
        wide, near = around_ticks(levels, MARGIN), around_ticks(levels, NEAR)
        floors, tops = _floor_and_peak(wide)
        has_speech = (tops - floors > SPEECH_SWING).sum(axis=1) > min(NEAR, wide.shape[1] - 1)
        in_band = power(spectra).sum(axis=(1, 2)) / (whole * FRAME)
        usable = ~self._lfe | (in_band > MAX_LFE_SPEECH_SHARE * chunk.samples.var(axis=1))
        frames_per_tick, parts = TICK // FRAME, []
        for tick in chunk.ticks:
            selected = self._select_channels(wide[:, tick], near[:, tick], has_speech, usable)
            around = spectra[
                :, max(tick - NEAR, 0) * frames_per_tick : (tick + NEAR + 1) * frames_per_tick
            ]
            flat = around.reshape(len(around), -1)
            weights = self._mix_weights(selected, (flat @ flat.conj().T).real)
            samples = chunk.samples[:, tick * TICK : min((tick + 1) * TICK, chunk.stop)]
            part = weights @ samples
            parts.append(
                part if self._weights is None else crossfade(self._weights @ samples, part)
            )
            self._weights = weights
        return np.concatenate(parts)

    def _select_channels(self, wide: Floats, near: Floats, has_speech: Mask, usable: Mask) -> Mask:
        """Marks the channels to mix, judging by their levels [channels, frames] around a tick."""
        floor, top = _floor_and_peak(wide)
        highest = top.max(where=usable, initial=top.min())
        swing = np.where(usable & (top > highest - 60), top - floor, 0)
        voiced: Mask = has_speech & (swing > MIN_SPEECH_SWING)
        centre = self._centre
        if (
            centre is None
            or swing[centre] < NOISE_SWING
            or top[centre] < highest - MAX_CENTRE_DEFICIT
        ):
            selected: Mask = usable & ~self._lfe | voiced
            return selected & (swing > NOISE_SWING) if voiced.any() else selected
        if not voiced[centre]:  # it may be noisy speech, and so may the others
            voiced |= ~self._lfe & (swing > max(swing[centre] - NOISE_SWING / 2, NOISE_SWING))
        speaking = near[centre].max() > floor[centre] + swing[centre] / 2
        if speaking and swing[centre] > MIN_SPEECH_SWING:
            for pair in self._pairs:
                left, right = wide[pair]
                loud = np.maximum(left, right) > top[pair].max() - SPEECH_SWING
                pair_has_speech = not has_speech[centre] and voiced[pair].any()
                if np.abs(left - right)[loud].mean() < MAX_PAIR_DIFFERENCE and not pair_has_speech:
                    voiced[pair] = False
        voiced[centre] = True
        return voiced

    def _mix_weights(self, selected: Mask, products: Floats) -> Floats:
        """Returns weights with which no channel cancels another and the mix matches the loudest."""
        powers = products.diagonal() * selected
        lead = int(powers.argmax())
        correlation = products[lead] / (
            np.sqrt(powers[lead]) * np.sqrt(products.diagonal()) + EPSILON
        )
        self._signs[selected & (correlation * self._signs * self._signs[lead] < OUT_OF_PHASE)] *= -1
        weights: Floats = self._signs * selected
        total = float(weights @ products @ weights)
        scale = (
            min(np.sqrt(powers[lead] / total), 1) if total > EPSILON else 1 / max(selected.sum(), 1)
        )
        return weights * np.float32(scale)


def _floor_and_peak(levels: Floats) -> tuple[Floats, Floats]:
    """Returns the quiet and the loud level along the last axis, ignoring brief clicks."""
    ranked = np.sort(levels, axis=-1)
    return ranked[..., ranked.shape[-1] // 10], ranked[..., -4]
