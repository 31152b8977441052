"""Reads plain text, and takes out the times and speakers' headings that other tools put in it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tapemill.text.readers.transcripts.heard import Heard
from tapemill.text.readers.transcripts.lines import LONGEST_NAME, TextLine, is_name
from tapemill.text.words import ends_sentence

_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,;:-]\d{1,3})?"
_TIME = rf"{_CLOCK}(?:\s*[-\u2013\u2014]+>?\s*{_CLOCK})?"
_ENCLOSED = rf"[\[({{<#]\s*{_TIME}\s*[\])}}>#]"
_STAMP = rf"(?P<time>{_ENCLOSED}|{_TIME})"
_NAME = rf"(?P<name>\[[^\[\]]{{1,{LONGEST_NAME}}}\]|[^\W\d][^:\t]{{0,{LONGEST_NAME}}}?)"
_ANY_NAME = rf"(?P<name>\[[^\[\]]{{1,{LONGEST_NAME}}}\]|[^:\t\[\]]{{1,{LONGEST_NAME}}}?)"
_HEADINGS = (
    re.compile(rf"{_ANY_NAME}(?P<gap>[\s|\u2013-]+|(?=[\[(]))(?!#){_STAMP}:?"),
    re.compile(rf"{_STAMP}(?P<gap>[\s|\u2013-]+){_ANY_NAME}"),
)
# Where a time may stand in a line of speech: before it, after its label, and at its end.
_PLACES = (
    re.compile(rf"^(?P<kept>){_STAMP}(?:\s+[-\u2013|]\s|\s+|$)"),
    re.compile(rf"^(?P<kept>[^\W\d][^:]{{0,{LONGEST_NAME}}}[:\uff1a]\s*){_STAMP}(?:\s+|$)"),
    re.compile(rf"(?P<kept>\s){_STAMP}$"),
)
_MOST_WORDS = 4  # of a name that is not written as one
_NAME_BEFORE_TIME = re.compile(rf"{_NAME}\s+{_STAMP}:?\s+(?P<text>.+)")
_NAME_IN_A_CELL = re.compile(rf"{_NAME}\s*\t\s*(?P<text>.+)")
_NUMBERED_SPEAKER = re.compile(r"(?i)(unknown )?speaker[ _]\w{1,2}")
_REPLIES = ("Hello", "No", "OK", "Okay", "Right", "Sure", "Thanks", "Yeah", "Yes")  # no names
_REMARK = re.compile(
    r"WEBVTT|Transcribed by https?://\S+|[-=_*]{3,}"
    r"|[^.?!:]{1,80} ((started|stopped) transcription|(joined|left) the meeting)"
)
_TIME_IN_WORDS = re.compile(r"(\d+ (hour|minute|second)s?(, )?)+")  # YouTube repeats a time so


class _Heading(NamedTuple):
    name: str
    is_timed: bool


def from_plain_text(lines: Sequence[str], heard: Heard) -> Iterator[TextLine]:
    """Blank lines part the paragraphs. Where there are none, each line is one."""
    texts = ["" if _REMARK.fullmatch(line.strip()) else line.strip() for line in lines]
    for number, (before, text) in enumerate(itertools.pairwise(list(texts)), 1):
        if _TIME_IN_WORDS.fullmatch(text) and re.fullmatch(_CLOCK, before):
            texts[number] = before
    filled = [number for number, text in enumerate(texts) if text]
    headings = _timed_headings(texts, filled, heard) or _bare_headings(texts, filled, heard)
    spoken = [number for number in filled if number not in headings]
    without_times = dict(
        zip(spoken, _without_times([texts[n] for n in spoken], heard), strict=True)
    )
    has_blanks = bool(filled) and filled[-1] - filled[0] >= len(filled)
    speaker, is_timed, paragraph = None, False, 0
    for number in filled:
        if number in headings or not (has_blanks and number and texts[number - 1]):
            paragraph = number
        if heading := headings.get(number):
            speaker, is_timed = heading
        else:
            text = without_times[number]
            is_timed |= text != texts[number]
            yield TextLine(text, speaker, paragraph=paragraph, is_timed=is_timed)


def _timed_headings(
    texts: Sequence[str], filled: Sequence[int], heard: Heard
) -> dict[int, _Heading]:
    """Finds the lines that hold only a speaker's name and a time.

    One such line could be speech, so the file as a whole must be laid out that way.
    """
    matches = {
        number: match
        for number in filled
        if (match := next(filter(None, (e.fullmatch(texts[number]) for e in _HEADINGS)), None))
    }
    uses, following = Counter(m["name"] for m in matches.values()), dict(itertools.pairwise(filled))

    def could_be_name(match: re.Match[str]) -> bool:
        name = match["name"]
        is_set_off = len(match["gap"]) > 1 or match["gap"] == "\t" or name[0] == "["
        is_short = len(name.split()) <= _MOST_WORDS and not ends_sentence(name, "")
        return is_name(name.strip("[]")) or (is_short and (is_set_off or uses[name] > 1))

    shaped = {number: match for number, match in matches.items() if could_be_name(match)}
    timed = {number for number in filled if _PLACES[0].match(texts[number])} | shaped.keys()
    above_text = {n: m for n, m in shaped.items() if n in following and following[n] not in timed}
    said = heard.as_speech((m["name"], texts[following[n]]) for n, m in above_text.items())
    sure = [match for match in above_text.values() if match["name"] not in said]
    is_clear = len(sure) > 1 or any(len(m["gap"]) != 1 or _is_plainly_a_time(m) for m in sure)
    timed_speech = [n for n in timed - shaped.keys() if not re.fullmatch(_STAMP, texts[n])]
    if not is_clear or len(sure) <= len(timed_speech) or 2 * len(sure) < len(shaped):
        return {}
    return {n: _Heading(match["name"].strip("[] "), True) for n, match in shaped.items()}


def _bare_headings(
    texts: Sequence[str], filled: Sequence[int], heard: Heard
) -> dict[int, _Heading]:
    """Finds the lines that hold only a name: `Speaker 2`, or one of several that keep coming."""
    pairs = [(texts[number], texts[below]) for number, below in itertools.pairwise(filled)]
    names = {text for text, _ in pairs if _NUMBERED_SPEAKER.fullmatch(text)}
    if not names:
        uses = [(text, below) for text, below in pairs if text[0].isupper() and is_name(text)]
        counts = Counter(text for text, _ in uses if text not in _REPLIES)
        names = {name for name, count in counts.items() if count > 1} - heard.as_speech(uses)
        if len(names) < 2 or 4 * sum(counts[name] for name in names) < len(filled):
            return {}
    return {number: _Heading(texts[number], False) for number in filled if texts[number] in names}


def _without_times(texts: Sequence[str], heard: Heard) -> list[str]:
    """Takes out times, and makes a label of a name that only a time or a tab sets off."""
    texts = _with_labels(_NAME_BEFORE_TIME, texts)
    for place in _PLACES:
        found = (place.search(text) for text in texts)
        matches = [
            m if m and not (m["time"][0].isdigit() and m["time"] in heard) else None for m in found
        ]
        # People say "10:30" too, but not in that place in every other line, nor by itself.
        is_usual = sum(map(bool, matches)) >= max(2, len(texts) / 4)
        texts = [
            text[: match.start()] + match["kept"] + text[match.end() :]
            if match and (is_usual or _is_plainly_a_time(match) or match["time"] == text)
            else text
            for text, match in zip(texts, matches, strict=True)
        ]
    return [re.sub(_ENCLOSED, " ", text) for text in _with_labels(_NAME_IN_A_CELL, texts)]


def _with_labels(form: re.Pattern[str], texts: Sequence[str]) -> list[str]:
    matches = [
        m if (m := form.fullmatch(t)) and is_name(m["name"].strip("[]")) else None for t in texts
    ]
    if sum(map(bool, matches)) < max(2, len(texts) / 2):
        return list(texts)
    return [f"{m['name']}: {m['text']}" if m else t for t, m in zip(texts, matches, strict=True)]


def _is_plainly_a_time(match: re.Match[str]) -> bool:
    """Says whether it has brackets or seconds, which a time that is spoken lacks."""
    return not match["time"][0].isdigit() or bool(re.search(r"\d:\d\d[:.,]\d", match["time"]))
