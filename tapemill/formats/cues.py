"""Groups timed words into subtitle cues. Times here are in milliseconds."""

import itertools
from collections.abc import Iterator, Sequence

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.overlaps import merge_overlaps
from tapemill.formats.result import ResultSegment, Transcription
from tapemill.formats.splitting import Utterance, split_utterances
from tapemill.formats.types import MAX_DELAY, Cue, CueWord, Speaker, name_width
from tapemill.text.words import split_text

_MAX_LINGER = 1500  # how long a cue may stay after its last word, to give time to read
_MIN_DISPLAY = 100  # the shortest time on screen, when two speakers compete for it


def make_cues(
    result: Transcription,
    seconds: float,
    limits: SubtitleSettings,
    with_names: bool,
    dialogue: bool = False,
) -> list[Cue]:
    """Returns the cues in order and without overlaps.

    With `with_names`, each cue's first line leaves room for `Speaker: `. In a `dialogue`, only the
    first cue of each turn does.
    """
    pause, language = round(1000 * limits.max_pause), result["language"]
    turns, utterances = _turns(result["segments"]), []
    for turn in turns:
        indent = name_width(turn[0].speaker, with_names)
        later = 0 if dialogue else indent
        for number, words in enumerate(_split_at_pauses(turn, pause)):
            utterances.append(Utterance(words, (later if number else indent, later)))
    openers = {id(turn[0]) for turn in turns}
    cues = [
        Cue.of(lines, continues=dialogue and id(lines[0][0]) not in openers)
        for lines in split_utterances(utterances, limits, language)
    ]
    merged = merge_overlaps(sorted(cues, key=lambda cue: cue.start), limits, language, with_names)
    return _schedule(list(merged), int(1000 * seconds), limits)


def _turns(segments: Sequence[ResultSegment]) -> list[list[CueWord]]:
    """Returns the words that each speaker says until another speaks on the same channel."""
    turns: list[list[CueWord]] = []
    latest: dict[int | None, list[CueWord]] = {}
    for segment in segments:
        speaker = Speaker(segment.get("channel"), segment.get("speaker"))
        if words := cue_words(segment, speaker):
            if speaker.channel not in latest or latest[speaker.channel][0].speaker != speaker:
                turns.append([])
                latest[speaker.channel] = turns[-1]
            latest[speaker.channel] += words
    return turns


def cue_words(segment: ResultSegment, speaker: Speaker) -> list[CueWord]:
    """Returns the segment's words. Without word times, they share its duration by their length."""
    if words := segment.get("words"):
        return [
            CueWord(w["word"], round(1000 * w["start"]), round(1000 * w["end"]), speaker)
            for w in words
        ]
    texts, length = split_text(segment["text"]), segment["end"] - segment["start"]
    edges = [
        round(1000 * (segment["start"] + length * done / max(len(segment["text"]), 1)))
        for done in itertools.accumulate(map(len, texts), initial=0)
    ]
    return [
        CueWord(text, *span, speaker)
        for text, span in zip(texts, itertools.pairwise(edges), strict=True)
    ]


def _split_at_pauses(words: Sequence[CueWord], pause: int) -> Iterator[Sequence[CueWord]]:
    cuts = [i for i in range(1, len(words)) if words[i].start - words[i - 1].end > pause]
    return (words[first:last] for first, last in itertools.pairwise([0, *cuts, len(words)]))


def _schedule(cues: Sequence[Cue], length: int, limits: SubtitleSettings) -> list[Cue]:
    """Sets when each cue is shown: long enough to be read, as far as the next cue allows.

    A cue that starts during another speaker's cue is delayed until that one ends.
    """
    placed, free = list[Cue](), 0
    for cue, after in itertools.zip_longest(cues, cues[1:]):
        start = max(cue.start, free)
        reading = round(1000 * max(limits.min_duration, cue.size / limits.reading_speed))
        end = max(cue.end, min(start + reading, max(cue.end, start) + _MAX_LINGER))
        if after and after.start < end:
            waits = after.start < cue.end or start > cue.start
            end = min(end, max(after.start, min(start + reading, after.start + MAX_DELAY) * waits))
        free = max(min(end, start + round(1000 * limits.max_duration)), start + 1)
        if after and after.speakers != cue.speakers:
            free = max(free, start + _MIN_DISPLAY)
        placed.append(cue._replace(start=start, end=free))
    limit = max(length, len(placed))
    for index, cue in reversed(list(enumerate(placed))):  # none may outlast the recording
        if cue.end <= limit:
            break
        start = min(cue.start, limit - 1)
        placed[index], limit = cue._replace(start=start, end=limit), start
    return placed
