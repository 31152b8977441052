"""The `transcript` stage joins a recording's windows into one text, or takes a person's instead."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyStage, Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import AUDIO, all_channels
from tapemill.stages.joins import join_windows
from tapemill.stages.recognisers import RECOGNISERS, recogniser_for
from tapemill.stages.regions import Region, label_regions, merge_regions
from tapemill.stages.windows import WINDOWS, windows_in_order
from tapemill.store.tables import corrections
from tapemill.text.turns import Turn
from tapemill.text.words import Segment
from tapemill.types import Channel, Recording

log = logging.getLogger(__name__)

Result = TypeVar("Result")
_Languages = Counter[tuple[str, float | None]]  # how much is said in each, with its probability


@dataclass(frozen=True)
class TimedText:
    """A recording's text on its way to rows. Times count samples of the recording."""

    segments: tuple[tuple[Segment, ...], ...]  # of each channel
    regions: tuple[tuple[Region, ...], ...]
    channels: tuple[int, ...]  # their numbers
    language: str | None
    language_probability: float | None
    flags: tuple[str, ...] = ()
    has_names: bool = False  # a person has named its speakers
    names: corrections.GivenNames = ((), ())  # those that settings gave them at that time
    turns: tuple[Turn, ...] = ()

    def with_segments(
        self, change: Callable[[int, Sequence[Segment]], Sequence[Segment]]
    ) -> "TimedText":
        """Returns the text with `change(channel, segments)` in place of each channel's segments."""
        changed = map(change, self.channels, self.segments)
        return replace(self, segments=tuple(map(tuple, changed)))


class FinishingStage(Stage[Recording, Result]):
    """A stage that runs once a recording's windows are done. Together these are called `export`."""

    name = "export"
    unit = Recording

    def compute(
        self, context: RunContext, items: Sequence[Recording], results: Results[Recording, Result]
    ) -> None:
        for recording in items:  # on this thread, as the others are busy with the next windows
            results.put(recording, self.finish(context, recording))

    def finish(self, context: RunContext, recording: Recording) -> Result:
        raise NotImplementedError


class TranscriptStage(FinishingStage[TimedText]):
    version = 2
    settings = tuple(key for key in FIRST_DEFAULTS if not key.startswith(("speakers.", "export.")))
    storage = RecordStorage("transcript", rank=95, record=TimedText)

    @property
    def needs(self) -> Sequence[AnyStage]:  # type: ignore[override]
        return (AUDIO, WINDOWS, *(recogniser.stages[-1] for recogniser in RECOGNISERS))

    def finish(self, context: RunContext, recording: Recording) -> TimedText:
        channels, languages = all_channels(context, recording), _Languages()
        segments, regions = zip(
            *(_heard(context, each, languages) for each in channels), strict=True
        )
        numbers = tuple(each.channel or 0 for each in channels)
        return TimedText(segments, regions, numbers, *_main_language(languages))


TRANSCRIPT = TranscriptStage()


def transcript_of(context: RunContext, recording: Recording) -> TimedText:
    """A person's text is never cached, as `forget` spares the entries that a copy shares."""
    if recording.correction is None:
        return context.get(TRANSCRIPT, recording)
    correction = corrections.read(recording.correction)
    return _corrected(context, recording, all_channels(context, recording), correction)


def _heard(
    context: RunContext, channel: Channel, languages: _Languages
) -> tuple[tuple[Segment, ...], tuple[Region, ...]]:
    """Returns a channel's segments and regions, and adds to the count of `languages`."""
    windows, recogniser = (
        windows_in_order(context, channel),
        recogniser_for(context.settings_of(channel)),
    )
    texts = [recogniser.read(context, window) for window in windows]
    for text in texts:
        for each in text.segments:
            probability = text.language_probabilities.get(each.language)
            languages[each.language, probability] += len(each.tokens or each.words)
    segments = join_windows(texts, context.get(WINDOWS, channel).changes)
    sound = [span for window in windows for span in window.spans]
    regions = label_regions(sound, segments, [span for text in texts for span in text.missed])
    return tuple(segments), merge_regions(regions, context.get(AUDIO, channel).damaged)


def _corrected(
    context: RunContext,
    recording: Recording,
    channels: Sequence[Channel],
    correction: corrections.Correction,
) -> TimedText:
    """Keeps all of a person's text, also that of a channel which the file no longer has."""
    present = {each.channel or 0: each for each in channels}
    numbers = (*present, *sorted(correction.channels.keys() - present.keys()))
    segments, regions = list[tuple[Segment, ...]](), list[tuple[Region, ...]]()
    for number in numbers:
        info = context.get(AUDIO, channel := present.get(number, channels[0]))
        own = correction.channels.get(number, ())
        reach = max((word.end for segment in own for word in segment.words), default=0)
        scale = min(info.samples / max(reach, 1), 1)  # in case the audio has become too short
        segments.append(tuple(_scaled(each, scale) for each in own))
        sound = [span for window in windows_in_order(context, channel) for span in window.spans]
        found = merge_regions(label_regions(sound, segments[-1]), info.damaged)
        regions.append(found if number in present else ())
    if is_changed := correction.content_hash != recording.content_hash:
        log.warning(
            "%s has changed since it was corrected. The corrected text is kept, but its times may "
            "be wrong. Give it to `tapemill correct` again to time it, or drop it with --undo.",
            recording.path,
        )
    in_file = (each for own in segments[: len(present)] for each in own)
    language = _main_language(_Languages((s.language, None) for s in in_file for _ in s.words))
    flags = ("corrected", *["audio_changed"] * is_changed)
    text = TimedText(tuple(segments), tuple(regions), numbers, *language, flags)
    return replace(text, has_names=correction.names_speakers, names=correction.names)


def _scaled(segment: Segment, scale: float) -> Segment:
    words = (replace(w, start=int(w.start * scale), end=int(w.end * scale)) for w in segment.words)
    return replace(segment, words=tuple(words))


def _main_language(found: _Languages) -> tuple[str | None, float | None]:
    """Returns the language that most is said in, and the probability that most of that had."""
    codes: Counter[str] = Counter()
    for (code, _), count in found.items():
        codes[code] += count
    return max(found, key=lambda each: (codes[each[0]], found[each]), default=(None, None))
