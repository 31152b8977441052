"""The `windows` stage packs a channel's regions into windows of up to 30 s."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import xxhash

from tapemill.configs.languages import window_seconds
from tapemill.configs.settings import Settings
from tapemill.hashing import digest
from tapemill.model.hub import REPOSITORIES, repository_of
from tapemill.model.loudness import frame_energies
from tapemill.model.whisper.shapes import WINDOW_SAMPLES
from tapemill.runtime.cache import Key
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem, Results, WindowMaker
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import SAMPLES, blocks, samples
from tapemill.stages.cuts import SHORTEST, WINDOW_COST, choose_cuts, split, switching_cost
from tapemill.stages.vad.stage import VAD
from tapemill.types import SAMPLE_RATE, Channel, Recording, Span, Window

SPEECH_PROBES = 3  # windows with speech that a channel's language is detected from
_MOST_PROBES = 12  # that are tried, when the first ones hold no speech

_TRAINED_ON_SHORT_WINDOWS = [
    REPOSITORIES[name] for name in ("distil-large-v2", "distil-medium.en", "distil-small.en")
]
_DEEPEST_RETRY = 2  # a gap's retry may itself hold repeats to count, or stop early


@dataclass(frozen=True)
class Windowing:
    """`forget` reads entries of earlier releases too, so these fields must keep their names."""

    keys: tuple[str, ...]  # the hash of each window's samples
    spans: tuple[tuple[Span, ...], ...]
    changes: tuple[int, ...] = ()  # the samples at which the speaker changes, as far as is known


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
        longest = longest_window(settings, settings.decode.language)
        return longest, settings.decode.language_scope == "window"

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


def longest_window(settings: Settings, languages: Sequence[str]) -> int:
    """Returns `windows.max_seconds` in samples, or else what suits the model and the languages."""
    repository = repository_of(settings.model.name)
    trained = 15 if repository in _TRAINED_ON_SHORT_WINDOWS else 30
    suited = min(trained, window_seconds(languages))
    suited = 30 if settings.vad.method == "none" else suited  # its cuts fall through words
    return round((settings.windows.max_seconds or suited) * SAMPLE_RATE)


def is_too_long(window: Window, settings: Settings, language: str) -> bool:
    """Says whether a window is decoded in pieces instead, now that its language is known."""
    return may_retry(window, settings) and window.samples > longest_window(settings, [language])


def _evenly(windows: Sequence[Window], most: int) -> list[Window]:
    count = min(most, len(windows))
    return [windows[(2 * number + 1) * len(windows) // (2 * count)] for number in range(count)]


def _cut(context: RunContext, channel: Channel) -> Windowing:
    settings, found = context.settings_of(channel), context.get(VAD, channel)
    length = sum(end - start for start, end in found.regions)
    switching = settings.decode.language_scope == "window"
    longest = longest_window(settings, settings.decode.language)
    if settings.vad.method == "none" or length <= (SHORTEST if switching else longest):
        cuts = [*range(0, length, longest), length]
    else:
        energies = frame_energies(blocks(context, channel))
        cost = switching_cost(found.changes) if switching else WINDOW_COST
        cuts = choose_cuts(found.regions, energies, cost, longest, found.changes)
    windowing = _hashed(context, channel, split(found.regions, cuts))
    return replace(windowing, changes=found.changes or ())


def _hashed(
    context: RunContext, channel: Channel, spans: tuple[tuple[Span, ...], ...]
) -> Windowing:
    keys = (xxhash.xxh3_128_hexdigest(samples(context, channel, each).data) for each in spans)
    return Windowing(tuple(keys), spans)
