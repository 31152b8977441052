"""The `windows` stage packs a channel's regions into windows of up to 30 s, cut in pauses."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xxhash
from numpy.typing import NDArray

from tapemill.configs.languages import window_seconds
from tapemill.configs.settings import Settings
from tapemill.hashing import digest
from tapemill.model.loudness import FRAME, Energies, frame_energies, moving_mean
from tapemill.model.whisper.checkpoint.hub import REPOSITORIES, repository_of
from tapemill.model.whisper.shapes import WINDOW_SAMPLES
from tapemill.runtime.cache import Key
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem, Results, WindowMaker
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import SAMPLES, blocks, samples
from tapemill.stages.vad.energy import FRAMES_A_SECOND
from tapemill.stages.vad.stage import VAD
from tapemill.types import HOP, SAMPLE_RATE, Channel, Recording, Span, Window

SPEECH_PROBES = 3  # windows with speech that a channel's language is detected from
_MOST_PROBES = 12  # that are tried, when the first ones hold no speech

_WINDOW_COST = 2  # a cut in a pause costs about 0.1, and one through a word about 5
_SWITCHING_WINDOW_COST = -0.2  # where the language may switch, so that every clear pause is a cut

_TRAINED_ON_SHORT_WINDOWS = [
    REPOSITORIES[name] for name in ("distil-large-v2", "distil-medium.en", "distil-small.en")
]
_DEEPEST_RETRY = 2  # a gap's retry may itself hold repeats to count, or stop early

_SHORTEST_WORD = SAMPLE_RATE // 100
_STRETCH = 25  # frames; the best place in each is a candidate for a cut
_SHORTEST = 3 * SAMPLE_RATE  # the model invents words for less, so a cut avoids leaving that
_SLIVER = SAMPLE_RATE // 4  # no cut falls this near a splice, except on it


@dataclass(frozen=True)
class Windowing:
    """`forget` reads entries of earlier releases too, so these fields must keep their names."""

    keys: tuple[str, ...]  # the hash of each window's samples
    spans: tuple[tuple[Span, ...], ...]


class WindowsStage(WindowMaker[Recording, Windowing]):
    name = "windows"
    version = 3
    unit = Recording
    needs = (VAD,)
    settings = ("vad.method",)
    # It is evicted last, as it leads `forget` from a recording to its windows' entries.
    storage = RecordStorage("windows", rank=1000, record=Windowing, owners=lambda each: each.keys)
    reads = (SAMPLES,)

    def fingerprint(self, context: RunContext, channel: Channel) -> object:
        settings = context.settings_of(channel)
        return _longest_window(settings), settings.decode.language_scope == "window"

    def output_key(self, context: RunContext, item: AnyItem) -> object:
        """Returns the hash of a window's samples, so the same sound is never encoded twice."""
        return item.key if isinstance(item, Window) else super().output_key(context, item)

    def compute(
        self,
        context: RunContext,
        channels: Sequence[Channel],
        results: Results[Recording, Windowing],
    ) -> None:
        results.map(partial(_cut, context), channels)

    def windows(self, context: RunContext, channel: Channel) -> Sequence[Window]:
        """Returns the windows with the probes first, as the others wait for their language."""
        own = windows_in_order(context, channel)
        probes = own[0].probes[:SPEECH_PROBES] if own else ()
        return sorted(own, key=lambda window: window not in probes)


WINDOWS = WindowsStage()


def windows_in_order(context: RunContext, channel: Channel) -> list[Window]:
    return _with_probes(channel, context.get(WINDOWS, channel))


def plain_windows(context: RunContext, channel: Channel, span: Span) -> list[Window]:
    """Returns windows that hold all of a stretch, whether or not `vad` found sound in it."""
    cuts = [0, span[1] - span[0]]
    if cuts[1] > WINDOW_SAMPLES:
        cuts = choose_cuts([span], frame_energies(blocks(context, channel)))
    found = _hashed(context, channel, split([span], cuts))
    # It is stored only so that `forget` and redaction find these windows' entries too.
    WINDOWS.storage.write(context.cache, Key(channel.owner, digest(found.keys)), found)
    return _with_probes(channel, found)


def _with_probes(channel: Channel, found: Windowing) -> list[Window]:
    windows = [Window(channel, *both) for both in zip(found.keys, found.spans, strict=True)]
    longest = max((window.samples for window in windows), default=0)
    full = [window for window in windows if 2 * window.samples >= longest]
    spread = [*_evenly(full, SPEECH_PROBES), *_evenly(windows, _MOST_PROBES - SPEECH_PROBES)]
    probes = tuple({window.key: window for window in spread}.values())
    return [replace(window, probes=probes) for window in windows]


def retry_window(window: Window, stretch: Span, lead_in: Span | None = None) -> Window:
    """Returns a stretch of a window, given in the window's time, as a window of its own.

    A `lead_in`, in the time of the first pass's window, is spliced in before it as context.
    """
    offset = window.stretches[0][0] if window.stretches else 0
    stretches = (*([lead_in] if lead_in else []), (offset + stretch[0], offset + stretch[1]))
    spans = tuple(span for each in stretches for span in split(window.root.spans, [0, *each])[1])
    return replace(window, spans=spans, stretches=stretches, whole=window)


def may_retry(window: Window, settings: Settings) -> bool:
    """Says whether stretches of this window may be transcribed again as windows of their own."""
    wanted = settings.decode.second_pass and settings.vad.method != "none"
    return wanted and window.depth < _DEEPEST_RETRY and len(window.stretches) < 2


def _longest_window(settings: Settings) -> int:
    """Returns `windows.max_seconds` in samples, or else what suits the model and the language."""
    repository = repository_of(settings.model.name)
    trained = 15 if repository in _TRAINED_ON_SHORT_WINDOWS else 30
    suited = min(trained, window_seconds(settings.decode.language))
    suited = 30 if settings.vad.method == "none" else suited  # its cuts fall through words
    return round((settings.windows.max_seconds or suited) * SAMPLE_RATE)


def _evenly(windows: Sequence[Window], most: int) -> list[Window]:
    count = min(most, len(windows))
    return [windows[(2 * number + 1) * len(windows) // (2 * count)] for number in range(count)]


def _cut(context: RunContext, channel: Channel) -> Windowing:
    settings, regions = context.settings_of(channel), context.get(VAD, channel).regions
    length = sum(end - start for start, end in regions)
    switching, longest = settings.decode.language_scope == "window", _longest_window(settings)
    if settings.vad.method == "none" or length <= (_SHORTEST if switching else longest):
        cuts = [*range(0, length, longest), length]
    else:
        energies = frame_energies(blocks(context, channel))
        cost = _SWITCHING_WINDOW_COST if switching else _WINDOW_COST
        cuts = choose_cuts(regions, energies, cost, longest)
    return _hashed(context, channel, split(regions, cuts))


def _hashed(
    context: RunContext, channel: Channel, spans: tuple[tuple[Span, ...], ...]
) -> Windowing:
    keys = (xxhash.xxh3_128_hexdigest(samples(context, channel, each).data) for each in spans)
    return Windowing(tuple(keys), spans)


def choose_cuts(
    regions: Sequence[Span],
    energies: Energies,
    window_cost: float = _WINDOW_COST,
    longest: int = WINDOW_SAMPLES,
) -> list[int]:
    """Returns the cheapest set of cuts, as positions in the joined regions, both ends included.

    Every window has the same cost, because the encoder takes as long for 20 s as for 30.
    """
    positions, costs = _candidates(regions, energies)
    totals, previous = np.zeros(len(positions)), np.zeros(len(positions), np.intp)
    earliest = np.searchsorted(positions, positions - longest)
    for here in range(1, len(positions)):
        reach = slice(earliest[here], here)
        options = totals[reach] + (positions[here] - positions[reach] < _SHORTEST)
        previous[here] = earliest[here] + options.argmin()
        totals[here] = options.min() + window_cost + costs[here]
    path = [len(positions) - 1]
    while path[-1]:
        path.append(int(previous[path[-1]]))
    return [int(positions[index]) for index in reversed(path)]


def _candidates(
    regions: Sequence[Span], energies: Energies
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Returns the places for a cut and their costs: 0 at a splice, else the relative loudness."""
    around = moving_mean(energies, 6 * FRAMES_A_SECOND) + 1e-12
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
    """Returns the spans of the recording between each two cuts."""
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


def to_recording_time(times: Sequence[Span], spans: Sequence[Span]) -> list[tuple[int, Span]]:
    """Maps each time in the window to the span that holds most of it, and to the recording.

    The results have a length, are in order, do not overlap, and never cross a splice.
    """
    edges = np.cumsum([0, *(end - start for start, end in spans)])
    starts, ends = np.array(times).T[:, :, None]
    overlaps = np.minimum(ends + 1, edges[1:]) - np.maximum(starts, edges[:-1])
    homes = np.maximum.accumulate(overlaps.argmax(axis=1))
    placed = []
    for home, (first, last) in enumerate(spans):
        shift = first - int(edges[home])
        own = [times[index] for index in np.flatnonzero(homes == home).tolist()]
        least, reached = min(_SHORTEST_WORD, (last - first) // max(len(own), 1)), first
        for number, (start, end) in enumerate(own):
            latest = last - (len(own) - 1 - number) * least  # leaves room for the words after it
            start = min(max(start + shift, reached), latest - least)
            reached = min(max(end + shift, start + least), latest)
            placed.append((home, (start, reached)))
    return placed
