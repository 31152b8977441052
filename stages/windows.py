"""Stage 3. From a recording's regions: windows of at most 30 s, filled, and cut in pauses."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash
from numpy.typing import NDArray

from tapemill.model.loudness import FRAME, Energies, frame_energies, moving_mean
from tapemill.model.shapes import HOP, SAMPLE_RATE, WINDOW_SAMPLES
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages import language
from tapemill.stages.audio import stage as audio
from tapemill.stages.vad import stage as vad
from tapemill.types import Recording, Span, Window

VERSION = 3
_VOTERS = 12  # the most that are asked, when the first ones hold no speech
_PRICE = 2  # of a window; a cut in a pause costs about 0.1, and one through a word about 5
_EAGER = -0.2  # the price of a window where the language may switch: every clear pause is a cut

_STRETCH = 25  # frames; the best place in each is a candidate for a cut
_SHORTEST = 3 * SAMPLE_RATE  # the model invents words for less, so a cut avoids leaving that
_SLIVER = SAMPLE_RATE // 4  # no cut falls this near a splice, except on it


@dataclass(frozen=True)
class Cut:
    keys: tuple[str, ...]
    spans: tuple[tuple[Span, ...], ...]


def key(context: RunContext, recording: Recording) -> str:
    scope = context.settings_of(recording).decode.language_scope
    return owned(recording.content_hash, "windows", VERSION, vad.key(context, recording), scope)


def run(context: RunContext, recordings: Sequence[Recording]) -> list[Window]:
    """Each recording's voters come first, as its other windows wait for their language."""
    windows = []
    for own in audio.for_each_channel(context, recordings, load):
        voting = {voter.spans for voter in own[0].voters[: language.QUORUM]} if own else set()
        windows += sorted(own, key=lambda window: window.spans not in voting)
    return windows


def load(context: RunContext, recording: Recording) -> list[Window]:
    """In order of time."""
    found = stored(context, recording)
    return _expand(recording, _compute(context, recording)) if found is None else found


def stored(context: RunContext, recording: Recording) -> list[Window] | None:
    cut = context.cache.read("windows", key(context, recording), Cut)
    return None if cut is None else _expand(recording, cut)


def _expand(recording: Recording, cut: Cut) -> list[Window]:
    windows = [Window(recording, *both) for both in zip(cut.keys, cut.spans, strict=True)]
    longest = max((window.samples for window in windows), default=0)
    full = [window for window in windows if 2 * window.samples >= longest]
    turns = [*_evenly(full, language.QUORUM), *_evenly(windows, _VOTERS - language.QUORUM)]
    voters = tuple({window.key: window for window in turns}.values())
    return [replace(window, voters=voters) for window in windows]


def _evenly(windows: Sequence[Window], most: int) -> list[Window]:
    count = min(most, len(windows))
    return [windows[(2 * number + 1) * len(windows) // (2 * count)] for number in range(count)]


def part(window: Window, stretch: Span) -> Window:
    """A stretch of it, in its own time, as a window."""
    start, end = stretch
    spans = split(window.spans, [0, start, end])[1]
    return Window(window.recording, f"{window.key}:{start}:{end}", spans, window.voters)


def _compute(context: RunContext, recording: Recording) -> Cut:
    regions = vad.load(context, recording).regions
    length = sum(end - start for start, end in regions)
    switching = context.settings_of(recording).decode.may_switch_language
    if context.settings.vad.method == "none" or length <= (
        _SHORTEST if switching else WINDOW_SAMPLES
    ):
        cuts = [*range(0, length, WINDOW_SAMPLES), length]
    else:
        energies = frame_energies(audio.blocks(context, recording))
        cuts = choose_cuts(regions, energies, _EAGER if switching else _PRICE)
    spans = split(regions, cuts)
    keys = [
        xxhash.xxh3_128_hexdigest(audio.samples(context, recording, each).data) for each in spans
    ]
    cut = Cut(tuple(keys), spans)
    context.cache.write("windows", key(context, recording), cut)
    context.stats.computed("windows", recording.path)
    return cut


def choose_cuts(regions: Sequence[Span], energies: Energies, price: float = _PRICE) -> list[int]:
    """Positions in the joined regions, both ends included, that cost the least together.

    Every window has one price, because the encoder takes as long for 20 s as for 30.
    """
    positions, costs = _candidates(regions, energies)
    totals, previous = np.zeros(len(positions)), np.zeros(len(positions), np.intp)
    earliest = np.searchsorted(positions, positions - WINDOW_SAMPLES)
    for here in range(1, len(positions)):
        reach = slice(earliest[here], here)
        options = totals[reach] + (positions[here] - positions[reach] < _SHORTEST)
        previous[here] = earliest[here] + options.argmin()
        totals[here] = options.min() + price + costs[here]
    path = [len(positions) - 1]
    while path[-1]:
        path.append(int(previous[path[-1]]))
    return [int(positions[index]) for index in reversed(path)]


def _candidates(
    regions: Sequence[Span], energies: Energies
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """A splice is free. A cut costs by the loudness there, against that around it."""
    around = moving_mean(energies, 6 * vad.FRAMES_A_SECOND) + 1e-12
    cost = 4 * np.sqrt(moving_mean(energies, 16) / around)
    cost += np.sqrt(moving_mean(energies, 60) / around)
    positions, costs, offset = [0], [0.0], 0
    for start, end in regions:
        last = min((end - _SLIVER) // HOP, len(cost))
        for first in range((start + _SLIVER) // HOP, last, _STRETCH):
            frame = first + int(cost[first : min(first + _STRETCH, last)].argmin())
            positions.append(offset + frame * HOP + FRAME // 2 - start)
            costs.append(float(cost[frame]))
        offset += end - start
        positions.append(offset)
        costs.append(0.0)
    return np.array(positions), np.array(costs)


def split(regions: Sequence[Span], cuts: Sequence[int]) -> tuple[tuple[Span, ...], ...]:
    """The spans of the recording between each two cuts."""
    windows, rest = [], list(reversed(regions))
    for first, last in itertools.pairwise(cuts):
        spans, wanted = [], last - first
        while wanted:
            start, end = rest.pop()
            if end - start > wanted:
                rest.append((start + wanted, end))
                end = start + wanted
            spans.append((start, end))
            wanted -= end - start
        windows.append(tuple(spans))
    return tuple(windows)
