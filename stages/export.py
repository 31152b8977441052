"""The `export` stage is the sink: it gathers a recording's results from the cache into rows."""

import functools
import importlib.metadata
import itertools
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tapemill.configs.errors import LostSourceError, SourceError, as_failure, stops_the_run
from tapemill.formats.result import whole_text
from tapemill.inputs.paths import printable
from tapemill.model.whisper.decoding.language import Language
from tapemill.runtime.context import RunContext
from tapemill.runtime.plan import selected
from tapemill.runtime.stage import Results, Stage
from tapemill.stages.attribute import Attribution
from tapemill.stages.audio import MediaInfo
from tapemill.stages.audio.stage import AUDIO, all_channels
from tapemill.stages.corrected import corrected_regions, corrected_segments
from tapemill.stages.export_rows import confidence, region_rows, text_rows
from tapemill.stages.regions import Region, label_regions, merge_regions
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.speakers.naming import given_turns, labelled_speakers, name_speakers
from tapemill.stages.spell import respell
from tapemill.stages.spelling.replacing import apply_rules
from tapemill.stages.whisper.language import language_of
from tapemill.stages.whisper.postprocess.stage import POSTPROCESS
from tapemill.stages.whisper.second_pass import window_words
from tapemill.stages.whisper.segments import Segment, make_segments
from tapemill.stages.windows import WINDOWS, part_of, windows_in_order
from tapemill.store.tables import corrections
from tapemill.store.tables.corrections import Correction
from tapemill.store.tables.rows import (
    RecordingRow,
    RegionRow,
    SegmentRow,
    Status,
    Transcript,
    WordRow,
    turn_rows,
)
from tapemill.text.readers.rules import with_fixed_points
from tapemill.text.turns import Turn
from tapemill.types import Recording, Window

log = logging.getLogger(__name__)

_version = functools.cache(importlib.metadata.version)


class ExportStage(Stage[Recording, Transcript]):
    """Its results are filed under `result_key`, so every setting that affects rows reruns it."""

    name = "export"
    version = 1
    unit = Recording
    needs = (AUDIO, WINDOWS, SPEAKERS, POSTPROCESS)
    storage = None

    def compute(
        self,
        context: RunContext,
        recordings: Sequence[Recording],
        results: Results[Recording, Transcript],
    ) -> None:
        for recording in recordings:
            try:
                transcript = _transcript(context, recording)
            except Exception as error:
                if isinstance(error, LostSourceError) or stops_the_run(error):
                    raise
                context.failures[recording.path] = as_failure(error)
                transcript = _transcript(context, recording)
            results.put(recording, transcript)


EXPORT = ExportStage()


@dataclass(frozen=True)
class _Channel:
    """The results of all windows of one channel."""

    number: int
    info: MediaInfo
    windows: list[Window]
    segments: list[Segment]
    regions: list[Region]
    languages: Counter[Language]  # the number of tokens in each


def file_columns(context: RunContext, recording: Recording) -> dict[str, Any]:
    """Returns the columns of `recordings` that describe the file and the run, not the sound."""
    return {
        "path": recording.path,
        "source": printable(recording.source),
        "size": recording.size,
        "mtime_ns": recording.mtime_ns,
        "content_hash": recording.content_hash,
        "metadata": dict(recording.metadata),
        "run_id": context.run_id,
        "processed_at": datetime.now(UTC),
    }


def _transcript(context: RunContext, recording: Recording) -> Transcript:
    settings = context.settings_of(recording)
    row = RecordingRow(
        **file_columns(context, recording),
        result_key=str(context.result_key(recording)),
        model=printable(settings.model.name),
        settings=json.dumps(context.values_of(recording)),
        status="failed",
        tapemill_version=_version("tapemill"),
    )
    if error := context.failures.get(recording.path):
        return Transcript(replace(row, error=str(error), retry=isinstance(error, SourceError)))

    chosen = all_channels(context, recording)
    duration = AUDIO.seconds(context, recording)
    turns = given_turns(context, recording, [each.channel or 0 for each in chosen], duration)
    correction = corrections.read(recording.correction) if recording.correction else None
    channels = [_gather(context, channel, turns, correction) for channel in chosen]
    if correction:
        channels += _lost_channels(correction, channels)
    everything = [segment for channel in channels for segment in channel.segments]
    segments, words, regions = list[SegmentRow](), list[WordRow](), list[RegionRow]()
    changed = context.stats.count_rules(settings.export.replace)
    respelled = {
        # A person's text keeps its script, and may have had the rules already.
        each.number: apply_rules(each.segments, with_fixed_points(settings.export.replace), changed)
        if correction
        else respell(each.segments, settings, everything, changed)
        for each in channels
    }
    infos = {channel.number: channel.info for channel in channels}
    if correction and correction.names_speakers:
        speakers = labelled_speakers(respelled)
    else:
        speakers = name_speakers(recording, settings, infos, respelled, turns)
    for channel in channels:
        named = speakers.segments[channel.number]
        its_segments, its_words = text_rows(row, channel.number, named, settings)
        segments += its_segments
        words += its_words
        regions += region_rows(row, channel.number, channel.regions)
    info, spoken = channels[0].info, _main_language(channels)
    flags = {flag for segment in segments for flag in segment.flags}
    flags |= {region.kind for region in regions} & {"missed", "damaged"}
    flags |= {flag for channel in channels for flag in channel.info.flags} | speakers.flags
    flags |= set(_correction_flags(recording, correction) if correction else ())
    status: Status = "ok" if everything or "missed" in flags else "no_speech"
    row = replace(
        row,
        status="partial" if any(each.damaged for each in infos.values()) else status,
        flags=tuple(sorted(flags)),
        duration=duration,
        speech_seconds=_speech_seconds(regions),
        codec=info.codec,
        sample_rate=info.sample_rate,
        channels=info.channels,
        language=spoken.code if spoken else None,
        language_probability=spoken.probability if spoken else None,
        text=whole_text(segments),
        confidence=confidence(list(itertools.chain(*respelled.values()))),
    )
    other = dict(_other_tables(context, recording, channels))
    named_turns = tuple(turn_rows(row.path, row.result_key, speakers.turns))
    return Transcript(row, tuple(segments), tuple(words), tuple(regions), named_turns, other)


def _gather(
    context: RunContext, channel: Recording, turns: Sequence[Turn], correction: Correction | None
) -> _Channel:
    info, windows = context.get(AUDIO, channel), windows_in_order(context, channel)
    number = channel.channel or 0
    own_turns = [turn for turn in turns if turn.channel == number]
    attribute = Attribution(own_turns) if own_turns else None
    if correction:
        own = corrected_segments(correction, number, info.samples, attribute)
        sound = corrected_regions([span for window in windows for span in window.spans], own)
        counted = Counter(Language(each.language, None) for each in own for _ in each.words)
        return _Channel(number, info, [], own, merge_regions(sound, info.damaged), counted)
    segments, regions, languages = list[Segment](), list[Region](), Counter[Language]()
    for window in windows:
        found = window_words(context, window)
        own = make_segments(found, window.spans, attribute)
        missed = [span for gap in found.missed for span in part_of(window, gap).spans]
        spoken = [(word.start, word.end) for segment in own for word in segment.words]
        segments += own
        regions += label_regions(window.spans, spoken, missed)
        spoken_in = _languages(context, window) if own else {}
        for segment in own:
            languages[spoken_in[segment.language]] += len(segment.tokens)
    return _Channel(
        number, info, windows, segments, merge_regions(regions, info.damaged), languages
    )


def _lost_channels(correction: Correction, channels: Sequence[_Channel]) -> Iterator[_Channel]:
    """Yields a correction's text for channels that the file no longer has."""
    numbers, info = {each.channel for each in correction.segments}, channels[0].info
    for number in sorted(numbers - {channel.number for channel in channels}):
        own = corrected_segments(correction, number, info.samples, None)
        yield _Channel(number, info, [], own, [], Counter())


def _correction_flags(recording: Recording, correction: Correction) -> Iterator[str]:
    yield "corrected"
    if correction.content_hash != recording.content_hash:
        log.warning(
            "%s has changed since it was corrected. The corrected text is kept, but its times may "
            "be wrong. Give it to `tapemill correct` again to time it, or drop it with --undo.",
            recording.path,
        )
        yield "audio_changed"


def _languages(context: RunContext, window: Window) -> dict[str, Language]:
    """Returns the languages of a window and of its retries, by code."""
    own = language_of(context, window)
    parts = (_languages(context, part) for part in POSTPROCESS.windows(context, window))
    return {code: language for part in parts for code, language in part.items()} | {own.code: own}


def _other_tables(
    context: RunContext, recording: Recording, channels: Sequence[_Channel]
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yields the name and the rows of each table that another stage fills."""
    windows = [window for channel in channels for window in channel.windows]
    for stage in context.graph.table_fillers:
        items = selected(context, stage, windows if stage.unit is Window else [recording])
        yield stage.table, tuple(row for item in items for row in stage.rows(context, item))


def _main_language(channels: Sequence[_Channel]) -> Language | None:
    """Returns the language with the most tokens, and the probability that most of those had."""
    found = sum((channel.languages for channel in channels), Counter[Language]())
    codes: Counter[str] = Counter()
    for each, tokens in found.items():
        codes[each.code] += tokens
    return max(found, key=lambda each: (codes[each.code], found[each]), default=None)


def _speech_seconds(regions: Sequence[RegionRow]) -> float:
    """Returns the length of all speech. Speech on two channels at once counts once."""
    total = reached = 0.0
    for start, end in sorted((r.start_time, r.end_time) for r in regions if r.kind == "speech"):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total
