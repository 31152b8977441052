"""Makes a correction from a person's file and a recording's stored rows, or refuses the file."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.correction.fitting import fit_times
from tapemill.correction.labels import split_labels
from tapemill.correction.omissions import find_omissions
from tapemill.correction.placing import WordPlacer, poorly_placed
from tapemill.correction.titles import without_title
from tapemill.correction.word_matching import Match, assign_channels, match_words
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import AUDIO, all_channels
from tapemill.stages.recognisers import recogniser_for
from tapemill.store.tables import corrections
from tapemill.store.tables.corrections import POORLY_ALIGNED, Correction
from tapemill.store.tables.rows import SegmentRow, Transcript, WordRow
from tapemill.text.readers.transcripts import Heard, TextLine, read_transcript
from tapemill.text.scripts import is_spoken
from tapemill.text.words import Segment, Word, ends_sentence, is_unspaced, split_text, term
from tapemill.types import SAMPLE_RATE, Recording, Span, Window

_MOST_WORDS_A_SECOND = 12  # three times quick speech, even counting each Chinese character
_SAME_PLACE = SAMPLE_RATE // 2
_FEWEST_JUDGED, _LEAST_SHARE_FOUND = 5, 0.4  # of a file's words
_FEWEST_FLAGGED = 3  # words in a row
_LONGEST_PAUSE, _LONGEST_SEGMENT = 2 * SAMPLE_RATE, 30 * SAMPLE_RATE
_SENTENCES_IN_PARAGRAPH = 1.2  # on average, at least
_NOTE = re.compile(r"\[[^\]]{0,60}\]|\([^)]{0,60}\)")  # as in [laughs], which nobody says


@dataclass(frozen=True)
class _Typed:
    text: str
    line: int | None  # None for a stored word that the person left out
    is_said: bool


@dataclass(frozen=True)
class BuiltCorrection:
    correction: Correction
    kept: int  # words
    new: int
    removed: int


def read_correction(file: Path, stored: Transcript) -> list[TextLine]:
    segments = sorted(stored.segments, key=lambda each: each.start_time)
    lines = read_transcript(file, [each.text for each in segments])
    speakers = {each.speaker for each in segments if each.speaker}
    heard = Heard([each.text for each in segments]).terms
    return split_labels(without_title(file, lines, heard), speakers, heard)


def build_correction(
    context: RunContext, recording: Recording, stored: Transcript, file: Path
) -> BuiltCorrection:
    old, lines = _timed_words(stored), read_correction(file, stored)
    channels = {each.channel or 0: each for each in all_channels(context, recording)}
    by_line = [list(_words_of(line, number)) for number, line in enumerate(lines)]
    count, seconds = sum(map(len, by_line)), AUDIO.seconds(context, recording)
    if not 0 < count <= _MOST_WORDS_A_SECOND * max(seconds, 1) * len(channels):
        raise _refusal(file, recording, f"it has {count} words for {seconds:.0f} s of audio")
    terms = [[term(word.text) for word in own] for own in by_line]
    homes = assign_channels(lines, terms, old, stored.regions, list(channels))

    segments, paragraphs, kept, found = {}, list[int](), 0, 0
    for number, channel in channels.items():
        own = itertools.compress(by_line, (home == number for home in homes))
        if words := list(itertools.chain(*own)):
            timed = _TimedChannel(context, channel, stored, lines, words, old)
            segments[number] = list(timed.segments())
            paragraphs += timed.paragraphs()
            kept += len(timed.kept)
            found += sum(word.is_said for word in words) - len(timed.poor)
    said = sum(word.is_said for own in by_line for word in own)
    if said >= _FEWEST_JUDGED and found < _LEAST_SHARE_FOUND * said:
        raise _refusal(file, recording, f"only {found} of its {said} words were found in the audio")
    starts = tuple(sorted(paragraphs)) if _has_paragraphs(lines, segments) else ()
    given = corrections.given_names(context.settings_of(recording))
    correction = Correction(str(recording.content_hash), segments, paragraphs=starts, names=given)
    return BuiltCorrection(correction, kept, count - kept, len(stored.words) - kept)


class _TimedChannel:
    """The words of one channel, with their times."""

    def __init__(
        self,
        context: RunContext,
        channel: Recording,
        stored: Transcript,
        lines: Sequence[TextLine],
        words: Sequence[_Typed],
        old: Sequence[WordRow],
    ) -> None:
        self._number, self._lines, self._words = channel.channel or 0, lines, words
        recogniser = recogniser_for(context.settings_of(channel))
        detect = partial(recogniser.language, context)
        self._languages = _Languages(stored.segments, self._number, detect)
        own = sorted((w for w in old if w.channel == self._number), key=lambda w: w.word_index)
        words = list(_with_omitted(words, own))
        matches = match_words([term(word.text) for word in words], own)
        kept = {i: _span(match.old) for i, match in matches.items() if match.certain}
        placer = WordPlacer(
            context, channel, recogniser.aligner(context, channel, self._languages.of_window)
        )
        cues = (None if word.line is None else lines[word.line].times for word in words)
        hints = [times and _samples(times) for times in cues]
        placed = placer.place(list(_spellings(words, matches)), kept, hints)
        poor = poorly_placed(len(words), kept, placed)
        kept |= {i: _span(m.old) for i, m in matches.items() if _agrees(m, placed.get(i))}
        aligned = {index: (word.start, word.end) for index, word in placed.items()}
        times = fit_times(len(words), kept, aligned, placer.length)
        typed = [index for index, word in enumerate(words) if word.line is not None]
        self.kept = {n for n, i in enumerate(typed) if i in kept}
        self.poor = {n for n, i in enumerate(typed) if i in poor and words[i].is_said} - self.kept
        self._times = [times[index] for index in typed]

    def paragraphs(self) -> Iterator[int]:
        """Yields the start of each paragraph. One that stops inside a sentence goes on."""
        yield self._times[0][0]
        for index, (before, word) in enumerate(itertools.pairwise(self._words), 1):
            is_new = self._line(before).paragraph != self._line(word).paragraph
            if is_new and (ends_sentence(before.text, "") or before.text.endswith((":", "]", ")"))):
                yield self._times[index][0]

    def _line(self, word: _Typed) -> TextLine:
        return self._lines[word.line or 0]

    def segments(self) -> Iterator[Segment]:
        words, times = self._words, self._times
        runs = (
            list(run) for _, run in itertools.groupby(range(len(words)), self.poor.__contains__)
        )
        flagged = {i for run in runs if len(run) >= _FEWEST_FLAGGED for i in run} & self.poor
        breaks = [i for i in range(1, len(words)) if self._are_apart(i)]
        for whole in itertools.pairwise([0, *breaks, len(words)]):
            for own in self._shortened(range(*whole)):
                speaker = self._line(words[own[0]]).speaker
                # One word that merely adjoins a bad stretch does not condemn its sentence.
                is_poor = len(flagged.intersection(own)) >= min(len(own), 2)
                yield Segment(
                    tuple(Word(words[i].text, *times[i], speaker=speaker) for i in own),
                    self._languages.at(times[own[0]][0]),
                    (POORLY_ALIGNED,) if is_poor else (),
                )

    def _are_apart(self, index: int) -> bool:
        before, word = self._words[index - 1 : index + 1]
        paused = self._pause(index) > _LONGEST_PAUSE
        return before.line != word.line or paused or ends_sentence(before.text, word.text)

    def _shortened(self, words: range) -> Iterator[range]:
        """Cuts a long stretch without punctuation at the longest pause near its middle."""
        if (
            len(words) < 4
            or self._times[words[-1]][1] - self._times[words[0]][0] <= _LONGEST_SEGMENT
        ):
            yield words
        else:
            cut = max(words[len(words) // 4 : -(len(words) // 4)], key=self._pause)
            yield from self._shortened(range(words.start, cut))
            yield from self._shortened(range(cut, words.stop))

    def _pause(self, index: int) -> int:
        return self._times[index][0] - self._times[index - 1][1]


class _Languages:
    """The language at each time: that of the stored text there, or else a detected one."""

    def __init__(
        self, segments: Sequence[SegmentRow], channel: int, detect: Callable[[Window], str]
    ) -> None:
        own = [each for each in segments if each.channel == channel] or segments[:1]
        self._known = [(round(each.start_time * SAMPLE_RATE), each.language) for each in own]
        self._detect = detect

    def of_window(self, window: Window) -> str:
        if not self._known:
            self._known = [(0, self._detect(window))]
        return self.at((window.spans[0][0] + window.spans[-1][1]) // 2)

    def at(self, sample: int) -> str:
        index = bisect.bisect(self._known, sample + _SAME_PLACE, key=lambda each: each[0])
        return self._known[max(index - 1, 0)][1] if self._known else "en"


def _words_of(line: TextLine, number: int) -> Iterator[_Typed]:
    text = line.text if is_unspaced(line.text) else f" {line.text}"
    speech, start = _NOTE.sub(lambda note: " " * len(note[0]), text), 0
    for word in split_text(text):
        yield _Typed(word, number, is_spoken(speech[start : start + len(word)]))
        start += len(word)


def _with_omitted(words: Sequence[_Typed], old: Sequence[WordRow]) -> Iterator[_Typed]:
    """Puts back the passages that the person left out, so that no other word is timed in them."""
    pairs = enumerate(itertools.pairwise(words), 1)
    breaks = {i for i, (a, b) in pairs if a.line != b.line or ends_sentence(a.text, b.text)}
    omitted = find_omissions([term(word.text) for word in words], breaks, old)
    for index in range(len(words) + 1):
        for each in omitted.get(index, ()):
            yield _Typed(each.word if is_unspaced(each.word) else f" {each.word}", None, False)
        yield from words[index : index + 1]


def _has_paragraphs(lines: Sequence[TextLine], segments: Mapping[int, Sequence[Segment]]) -> bool:
    """Says no for cues, for one block of text, and for a line for each sentence without names."""
    count = len({line.paragraph for line in lines})
    is_grouped = sum(map(len, segments.values())) > _SENTENCES_IN_PARAGRAPH * count
    return count > 1 and (is_grouped or any(line.speaker for line in lines))


def _timed_words(stored: Transcript) -> list[WordRow]:
    """Returns the stored words whose times can be trusted, in the order of a transcript."""
    if "audio_changed" in stored.recording.flags:
        return []
    starts = {
        (each.channel, each.segment): each.start_time
        for each in stored.segments
        if "poorly_aligned" not in each.flags
    }
    words = (word for word in stored.words if (word.channel, word.segment) in starts)
    return sorted(words, key=lambda word: starts[word.channel, word.segment])


def _spellings(words: Sequence[_Typed], matches: dict[int, Match]) -> Iterator[str]:
    """Yields the words as the model would write them, which it aligns better than capitals."""
    shouted = "".join(word.text for word in words if word.line is not None).isupper()
    for index, word in enumerate(words):
        if shouted and index in matches:
            yield " " * word.text[0].isspace() + matches[index].old.word
        else:
            yield word.text.lower() if shouted else word.text


def _agrees(match: Match, placed: Word | None) -> bool:
    if placed is None:
        return False
    return abs(sum(_span(match.old)) - placed.start - placed.end) <= 2 * _SAME_PLACE


def _span(word: WordRow) -> Span:
    return _samples((word.start_time, word.end_time))


def _samples(seconds: tuple[float, float]) -> Span:
    return round(seconds[0] * SAMPLE_RATE), round(seconds[1] * SAMPLE_RATE)


def _refusal(file: Path, recording: Recording, reason: str) -> UsageError:
    return UsageError(
        f"{file} does not seem to be the text of {recording.path}: {reason}. Nothing was changed. "
        "Check that it is the right file, and that it is not a translation."
    )
