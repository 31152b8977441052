"""Redacts the rows of one recording, and a person's correction of it."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tapemill.configs.options import DEFAULT
from tapemill.configs.result_keys import REDACTED, ResultKey
from tapemill.configs.values import as_list, one_or_more
from tapemill.formats.result import spaced_words, whole_text, written_language
from tapemill.hashing import digest
from tapemill.store.tables.corrections import Correction
from tapemill.store.tables.rows import RegionRow, SegmentRow, Transcript, WordRow
from tapemill.text.readers.patterns import Redaction
from tapemill.text.redaction.markers import MARKER, Kept, find_words, redact_texts, redact_words
from tapemill.text.words import Word, split_text, term

SETTING = "export.redact"  # in a row's `settings`, it says what has been taken out
WITH_WORDS = ("decode.prompt", "decode.glossary", "speakers.names", "audio.channel_names")
_WITH_ENTRIES = ("decode.glossary", "export.replace")
_WITH_NAMES = ("speakers.names", "audio.channel_names")


def redact_transcript(transcript: Transcript, redaction: Redaction) -> Transcript:
    """Returns the rows without the secrets. Doing so twice changes nothing more.

    Rows that lose anything get a new `result_key`, so that a loader fetches them again.
    """
    redacted = _without_secrets(transcript, redaction)
    left = _wording(redacted)
    # A correction is redacted as it is stored, so its rows come with their markers.
    if left == _wording(transcript) and "redacted" not in redacted.recording.flags:
        return redacted
    key = ResultKey.before_redaction(transcript.recording.result_key)
    return redacted.relabelled(result_key=f"{key}{REDACTED}{digest(left)[:12]}")


def find_secrets(transcript: Transcript, redaction: Redaction) -> Iterator[tuple[str, list[str]]]:
    """Yields the rule and the words of each match that `redact_transcript` would take out."""
    for _, texts, languages in _channels(transcript):
        words = list(itertools.chain(*texts))
        for rule, found in find_words(texts, languages, redaction):
            yield rule, words[found.start : found.stop]
    for name in filter(None, set(_speakers(transcript))):
        words = split_text(name)
        yield from ((rule, words) for rule, _ in find_words([words], ["en"], redaction))


def _wording(transcript: Transcript) -> list[object]:
    """Returns all in the rows that may hold a secret."""
    settings = json.loads(transcript.recording.settings)
    settings.pop(SETTING, None)
    texts = [(each.text, len(each.tokens)) for each in transcript.segments]
    return [settings, texts, _speakers(transcript)]


def _speakers(transcript: Transcript) -> list[str | None]:
    return [each.speaker for each in transcript.segments] + [t.speaker for t in transcript.turns]


def _timed(transcript: Transcript) -> dict[tuple[int, int], list[WordRow]]:
    """Returns the words by channel and segment."""
    timed = defaultdict(list)
    for word in transcript.words:
        timed[word.channel, word.segment].append(word)
    return timed


def _channels(
    transcript: Transcript,
) -> Iterator[tuple[list[SegmentRow], list[list[str]], list[str]]]:
    """Yields each channel's segments, their words as written, and the languages of those."""
    timed, language = (
        _timed(transcript),
        written_language(transcript.recording.language, transcript.recording.settings) or "en",
    )
    for channel, grouped in itertools.groupby(transcript.segments, lambda each: each.channel):
        own = list(grouped)
        texts = [spaced_words(s.text, timed[channel, s.segment]) or split_text(s.text) for s in own]
        yield own, texts, [language, *(each.language for each in own)]


def _without_secrets(transcript: Transcript, redaction: Redaction) -> Transcript:
    row = transcript.recording
    settings, timed = json.loads(row.settings), _timed(transcript)
    names = _names(_speakers(transcript), redaction)
    segments, words, hidden = list[SegmentRow](), list[WordRow](), list[RegionRow]()
    for own, texts, languages in _channels(transcript):
        channel, index = own[0].channel, itertools.count()
        for segment, kept in zip(own, redact_words(texts, languages, redaction), strict=True):
            old, text = timed[channel, segment.segment], "".join(word.text for word in kept).strip()
            # Tokens are the model's own, so they may spell what a rule has replaced.
            tokens = segment.tokens if text == segment.text else ()
            tokens = () if settings.get("export.replace") else tokens
            speaker = names[segment.speaker]
            segments.append(replace(segment, text=text, tokens=tokens, speaker=speaker))
            new = [_word(old, each, next(index), speaker) for each in kept] if old else []
            words += new
            marked = [word for word in new if MARKER in word.word] if old else [segment]
            hidden += (_region(each) for each in marked if MARKER in text)
    settings = redact_settings(settings, redaction)
    return replace(
        transcript,
        recording=replace(
            row,
            text=row.text and whole_text(segments),
            flags=tuple(sorted({*row.flags, *["redacted"] * bool(hidden)})),
            settings=json.dumps(settings | {SETTING: redaction.summary}),
        ),
        segments=tuple(segments),
        words=tuple(words),
        regions=tuple(_overlay(transcript.regions, hidden)),
        turns=tuple(replace(turn, speaker=names[turn.speaker]) for turn in transcript.turns),
    )


def redact_correction(correction: Correction, redaction: Redaction) -> Correction:
    everything = itertools.chain(*correction.channels.values())
    names, channels = _names([each.speaker for each in everything], redaction), defaultdict(list)
    for channel, own in correction.channels.items():
        texts = [[word.text for word in segment.words] for segment in own]
        found = redact_words(texts, [each.language for each in own], redaction)
        for segment, kept in zip(own, found, strict=True):
            old, speaker = segment.words, names[segment.speaker]
            words = (Word(k.text, old[k.first].start, old[k.last].end, 1.0, speaker) for k in kept)
            channels[channel].append(replace(segment, words=tuple(words)))
    # The model may have spelled a secret in a way that no pattern matches.
    return replace(correction, channels=dict(channels), model_text=None)


def redact_settings(settings: Mapping[str, Any], redaction: Redaction) -> dict[str, Any]:
    """Redacts the settings that hold a user's own words. The others keep their very values."""

    def is_clean(text: str) -> bool:
        return redact_texts([text], "en", redaction) == [text]

    found = dict(settings)
    for key, value in settings.items():
        if value == DEFAULT:
            continue
        if key == "decode.prompt" and not is_clean(str(value)):
            (found[key],) = redact_texts([str(value)], "en", redaction)
        elif key in _WITH_NAMES:
            names = _names(listed := list(map(str, as_list(value))), redaction)
            found[key] = value if all(map(is_clean, listed)) else [names[name] for name in listed]
        elif key in _WITH_ENTRIES and isinstance(value, dict | list | tuple):  # not a file's name
            entries = list(value.items() if isinstance(value, dict) else value)
            clean = [e for e in entries if all(is_clean(str(text)) for text in one_or_more(e))]
            found[key] = value if clean == entries else clean
    return found


def _names(speakers: Sequence[str | None], redaction: Redaction) -> dict[str | None, str | None]:
    """Returns what each speaker is called. A secret name gives way to a number."""
    names = dict(zip(speakers, speakers, strict=True))
    numbered = (f"SPEAKER_{number:02}" for number in itertools.count())
    for name in filter(None, names):
        if not name.startswith("SPEAKER_") and redact_texts([name], "en", redaction) != [name]:
            names[name] = next(each for each in numbered if each not in names)
    return names


def _word(old: Sequence[WordRow], kept: Kept, index: int, speaker: str | None) -> WordRow:
    text, end = kept.text.strip(), old[kept.last].end_time
    changes = {"word": text, "term": term(text)} if kept.is_marker else {}
    return replace(old[kept.first], word_index=index, end_time=end, speaker=speaker, **changes)  # type: ignore[arg-type]


def _region(row: WordRow | SegmentRow) -> RegionRow:
    return RegionRow(
        path=row.path,
        result_key=row.result_key,
        channel=row.channel,
        start_time=row.start_time,
        end_time=row.end_time,
        kind="redacted",
    )


def _overlay(regions: Sequence[RegionRow], hidden: Sequence[RegionRow]) -> list[RegionRow]:
    def remains(region: RegionRow) -> Iterator[RegionRow]:
        start, end = region.start_time, region.end_time
        for each in hidden:
            if each.channel == region.channel and each.start_time < end and each.end_time > start:
                yield replace(region, start_time=start, end_time=each.start_time)
                start = each.end_time
        yield replace(region, start_time=start)

    rest = [part for each in regions for part in remains(each) if part.start_time < part.end_time]
    return sorted([*rest, *hidden], key=lambda each: (each.channel, each.start_time))
