"""Removes the other channels' leakage from one channel: crosstalk, echo, or a whole copy.

The leak is predicted from the other channel and subtracted, which leaves the channel's own speech
intact even where both people talk. The residual would still be intelligible, so stretches with
nothing louder than it are replaced by noise at the channel's own floor.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.stages.audio.chunks import EPSILON, RATE, Chunk, Floats, Spectra, power

MARGIN = 32  # ticks of context; the leak's path is fitted on these and the chunk
HOP = 512  # samples; a frame is two hops
MAX_DELAY = 20  # hops
MAX_LEAD = 4  # hops; a leak comes early only where the channels were stored out of step
TAPS = 0, 1, -1, 2, 3, 4  # hops by which the leak may trail its main delay, as in a room
FRAMES_PER_TAP = 20  # with fewer, the fit would explain the channel's own speech too
BANDS = 6, 20, 36, 60, 96, 150, 230, 350  # the first bin of each; a bin is 15.6 Hz

MIN_PEAK = 12.0  # standard deviations of the correlation
COPY_CORRELATION = 0.95
# Ratios of power.
MAX_LEAK_RATIO = 10**-0.5  # of a leak to its source
MAX_COPY_RATIO = 10**0.75  # of two copies this close, the first is kept; otherwise the louder
OVER_LEAK = 10**1.1  # of a channel's own sound to the leak's usual residual
OVER_NOISE = 10**0.5
MIN_RESIDUAL = 10**-4.2  # of the residual in any band to the whole leak
DECAY = 10**-0.25  # of a room's reverberation, per hop

HOLD = 8  # hops kept on either side of own sound

_WINDOW = np.sqrt(np.hanning(2 * HOP + 1)[:-1]).astype(np.float32)

Mask = NDArray[np.bool_]
_T = TypeVar("_T", bound=np.generic)


@dataclass(frozen=True)
class _LeakPath:
    source: Floats  # power [frames, bands]
    leak: Floats  # predicted power [frames, bands]
    leaking: Mask  # the frames that the prediction was fitted to


class LeakCanceller:
    margin = MARGIN

    def __init__(self, channel: int) -> None:
        self._channel = channel
        self._chunks = self._copies = self._leaks = 0

    @property
    def flags(self) -> set[str]:
        if self._copies > self._chunks / 2:
            return {"duplicate_channel"}
        return {"leakage"} if self._leaks or self._copies else set()

    def __call__(self, chunk: Chunk) -> Floats:
        offsets = chunk.samples.mean(axis=1, keepdims=True)
        offsets *= np.abs(offsets) > 0.1 * chunk.samples.std(axis=1, keepdims=True)  # keeps zeros
        samples = chunk.samples - offsets
        own, sources, copied = samples[self._channel], [], False
        self._chunks += bool(own.any())
        for number, other in enumerate(samples):
            if number == self._channel or not own.any() or not other.any():
                continue
            # Compare in channel order, so that both channels agree on whether one is a copy.
            first, second = (other, own) if number < self._channel else (own, other)
            if (delay := _copy_delay(first, second)) is not None:
                if number < self._channel:
                    sources, copied = [_delayed(other, delay)], True
                    break
            else:
                sources += (_delayed(other, delay) for delay in _leak_delays(own, other))
        if not sources or (cleaned := _cancel(own, sources, copied)) is None:
            return chunk.channel(self._channel)
        self._copies += copied
        self._leaks += not copied
        return np.asarray(cleaned[chunk.start : chunk.stop] + offsets[self._channel] * (not copied))


def _copy_delay(first: Floats, second: Floats) -> int | None:
    """Returns the delay in samples if `second` is a copy of `first`, and None otherwise."""
    first_energy, second_energy = (
        float(np.square(each, dtype=np.float64).sum()) for each in (first, second)
    )
    if not 1 / MAX_COPY_RATIO < first_energy / second_energy < MAX_COPY_RATIO:
        return None
    curve = np.abs(_correlation(second, first, whiten=False))
    if curve.max() < COPY_CORRELATION * np.sqrt(first_energy * second_energy):
        return None
    delay = int(curve.argmax()) - MAX_DELAY * HOP
    # Shared mains hum does not make a copy, so the higher bands must agree too.
    own, other = (
        power(_stft(each))[:, BANDS[1] :].sum(axis=1) for each in (second, _delayed(first, delay))
    )
    threshold = COPY_CORRELATION * np.sqrt(own.sum()) * np.sqrt(other.sum())
    return delay if np.sqrt(own) @ np.sqrt(other) > threshold else None


def _leak_delays(own: Floats, other: Floats) -> list[int]:
    """Returns up to two delays, in samples, at which `other` leaks into `own`."""
    own_energy, other_energy = (
        _hops(np.diff(each, prepend=each[0]) ** 2).sum(axis=1) for each in (own, other)
    )
    weak = own_energy < MAX_LEAK_RATIO * _neighbours(other_energy, MAX_DELAY).max(axis=1)
    if not (weak & (own_energy > 0)).any():
        return []
    # Each hop gets equal weight, or the channel's own speech would drown the leak.
    weights = weak / np.sqrt(_neighbours(own_energy, 1).max(axis=1) + np.float32(EPSILON))
    smooth = np.interp(np.arange(len(own)), (np.arange(len(weights)) + 0.5) * HOP, weights)
    curve = np.abs(_correlation(own * smooth.astype(np.float32), other, whiten=True))
    possible = np.arange(len(curve)) >= (MAX_DELAY - MAX_LEAD) * HOP
    delays = []
    for _ in range(2):  # a line may have both crosstalk and an echo
        peak = int((curve * possible).argmax())
        # Chance correlation is stronger at delays where both channels happen to be busy.
        chance = 1.48 * np.median(curve[max(peak - HOP, 0) : peak + HOP])
        if curve[peak] <= MIN_PEAK * chance:
            break
        delays.append(peak - MAX_DELAY * HOP)
        possible[max(peak - HOP, 0) : peak + 2 * HOP] = False
    return delays


def _correlation(own: Floats, other: Floats, whiten: bool) -> Floats:
    """Returns the cross-correlation at each delay within MAX_DELAY. Zero delay is in the middle."""
    reach = MAX_DELAY * HOP
    size = -(-(len(own) + reach) // (1 << 16)) << 16
    cross = np.fft.rfft(own, size, norm="ortho") * np.fft.rfft(other, size, norm="ortho").conj()
    if whiten:
        cross /= np.abs(cross) + np.float32(EPSILON)
        cross[: 150 * size // RATE] = cross[3500 * size // RATE :] = 0
    curve = np.fft.irfft(cross, size) * size
    return np.concatenate([curve[-reach:], curve[: reach + 1]]).astype(np.float32)


def _cancel(own: Floats, sources: list[Floats], copied: bool) -> Floats | None:
    """Returns `own` without the leaks of `sources`, or None if none of them is audible in it."""
    rest = _stft(own)
    own_bands = _band_powers(rest)
    floor = _band_powers(rest[_quietest(rest)]).mean(axis=0)
    recent_peak = _neighbours(own_bands.sum(axis=1), 2 * MAX_DELAY)[:, : 2 * MAX_DELAY].max(axis=1)
    paths = []
    for source in map(_stft, sources):
        other_energy = _band_powers(source)
        total = other_energy.sum(axis=1)
        leaking = total > max(OVER_NOISE * np.percentile(total, 10), 1e-3 * total.max())
        if copied:
            leaking = total > 0
        else:
            leaking &= own_bands.sum(axis=1) < MAX_LEAK_RATIO * total
            # A much weaker source may be only an echo of this channel.
            leaking &= total > 0.1 * recent_peak
        if np.count_nonzero(leaking) < 4:
            continue
        leak = _predict(rest, source, leaking)
        if copied or np.percentile(_band_powers(leak[leaking]).sum(axis=1), 90) > floor.sum() / 2:
            rest = rest - leak
            paths.append(
                _LeakPath(_with_reverb(other_energy), _with_reverb(_band_powers(leak)), leaking)
            )
    if not paths:
        return None
    remaining, quiet = _band_powers(rest), _quietest(rest)
    floor = np.minimum(floor, remaining[quiet].mean(axis=0))
    leaked = np.sum([path.leak for path in paths], axis=(0, 2))
    residual = np.sum([_expected_residual(path, remaining) for path in paths], axis=0)
    idle = ~_neighbours(_own_activity(remaining, residual, leaked, floor), HOLD).any(axis=1)
    if copied:
        rest[idle] = 0
    else:  # silence would make the noise around it look like sound to the VAD
        idle &= leaked >= floor.sum() / 10
        rest[idle] = _noise(power(rest[quiet]).mean(axis=0), int(idle.sum()))
    return _istft(rest)[: len(own)]


def _expected_residual(path: _LeakPath, remaining: Floats) -> Floats:
    """Returns the power [frames, bands] that subtracting this leak usually leaves behind."""
    source = path.source[path.leaking] + np.float32(EPSILON)
    # Where the source is loudest, own speech is least likely to be taken for residual.
    loudest = np.argsort(source, axis=0, kind="stable")[len(source) // 2 :]
    share = np.percentile(
        np.take_along_axis(remaining[path.leaking] / source, loudest, 0), 30, axis=0
    )
    # The residual cannot be much louder than the leak. Any excess is the channel's own sound.
    most = 4 * path.leak[path.leaking].sum(axis=0) / source.sum(axis=0)
    least = MIN_RESIDUAL * path.leak.sum(axis=1, keepdims=True)
    return np.asarray(np.minimum(share, most) * path.source + least)


def _own_activity(remaining: Floats, residual: Floats, leaked: Floats, floor: Floats) -> Mask:
    """Marks the frames that are louder than the leak's residual and the noise can explain."""

    def beyond(margin: float) -> Floats:
        return np.asarray(
            np.maximum(remaining - margin * residual - OVER_NOISE * floor, 0).sum(axis=1)
        )

    total, over = remaining.sum(axis=1), beyond(OVER_LEAK)
    audible = over > total / 4
    certain = _neighbours(audible & (over > leaked), 2).sum(axis=1) >= 3
    certain |= _neighbours(beyond(4 * OVER_LEAK) > total / 2, 3).sum(axis=1) >= 4
    # An isolated burst that is quieter than the leak is usually a prediction error.
    sustained = audible & (_neighbours(audible, 15).sum(axis=1) >= 8)
    return np.asarray(certain | (sustained & _neighbours(certain, 60).any(axis=1)))


def _predict(own: Spectra, source: Spectra, leaking: Mask) -> Spectra:
    """Predicts the leak of `source` into `own`, fitting a filter per bin on `leaking` frames."""
    taps = TAPS[: max(int(leaking.sum()) // FRAMES_PER_TAP, 1)]
    shifted = np.stack([np.roll(source.T, tap, axis=1) for tap in taps], axis=2)  # [bin, t, tap]
    inputs, target = shifted[:, leaking], own.T[:, leaking, None]
    variance = power(inputs[..., :1])
    for _ in range(3):  # each round gives less weight to frames that hold something else
        variance = variance + variance.mean(axis=0)
        variance = variance + 1e-6 * variance.mean() + np.float32(EPSILON)
        weighted = (inputs.conj() / variance).transpose(0, 2, 1)
        products = (weighted @ inputs).astype(np.complex128)
        ridge = 1e-5 * np.einsum("bii->b", products).real + 1e-9
        path = np.linalg.solve(
            products + ridge[:, None, None] * np.eye(len(taps)), weighted @ target
        )
        predicted = inputs @ path.astype(np.complex64)
        # The second term keeps frames in which a codec dropped the leak from outvoting the rest.
        variance = power(target - predicted) + power(predicted) * np.float32(0.05)
    return np.asarray((shifted @ path.astype(np.complex64))[..., 0].T)


def _with_reverb(bands: Floats) -> Floats:
    """Spreads band powers [frames, bands] over time, as a room's reverberation would."""
    smeared = _neighbours(bands, 1).max(axis=2)
    for hops in (1, 2, 4, 8):
        smeared[hops:] = np.maximum(smeared[hops:], smeared[:-hops] * DECAY**hops)
    return np.asarray(smeared)


def _quietest(spectra: Spectra) -> NDArray[np.intp]:
    totals = _band_powers(spectra).sum(axis=1)
    return np.argsort(totals, kind="stable")[: max(len(totals) // 10, 1)]


def _noise(powers: Floats, count: int) -> Spectra:
    """Returns `count` frames of random noise with the spectrum `powers`.

    They are made at twice that power, as frames with random phases lose half of it in overlap-add.
    """
    parts = np.random.default_rng(0).standard_normal((count, 2 * len(powers)), np.float32)
    return np.asarray(parts.view(np.complex64) * np.sqrt(powers))


def _band_powers(spectra: Spectra) -> Floats:
    return np.add.reduceat(power(spectra), BANDS, axis=1)


def _neighbours(values: NDArray[_T], reach: int) -> NDArray[_T]:
    """Returns the rows within `reach` of each row, along a new last axis."""
    padded = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1))
    return sliding_window_view(padded, 2 * reach + 1, axis=0)


def _delayed(samples: Floats, delay: int) -> Floats:
    reach = abs(delay)
    return np.pad(samples, reach)[reach - delay :][: len(samples)]


def _hops(samples: Floats) -> Floats:
    return np.pad(samples, (0, -len(samples) % HOP)).reshape(-1, HOP)


def _stft(samples: Floats) -> Spectra:
    hops = _hops(np.pad(samples, HOP))
    spectra = np.fft.rfft(np.hstack([hops[:-1], hops[1:]]) * _WINDOW, norm="ortho")
    return np.asarray(spectra, np.complex64)


def _istft(spectra: Spectra) -> Floats:
    frames = np.fft.irfft(spectra, norm="ortho") * _WINDOW
    return np.asarray(frames[1:, :HOP] + frames[:-1, HOP:], np.float32).ravel()
