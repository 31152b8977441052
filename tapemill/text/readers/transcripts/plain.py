"""Reads plain text, and takes out the times and speakers' headings that other tools put in it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tapemill.text.readers.transcripts.lines import LONGEST_NAME, TextLine, is_name

_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,;:-]\d{1,3})?"
_TIME = rf"{_CLOCK}(?:\s*[-\u2013\u2014]+>?\s*{_CLOCK})?"
_ENCLOSED = rf"[\[({{<#]\s*{_TIME}\s*[\])}}>#]"
_STAMP = rf"(?P<time>{_ENCLOSED}|{_TIME})"
_NAME = rf"(?P<name>\[[^\[\]]{{1,{LONGEST_NAME}}}\]|[^\W\d][^:\t]{{0,{LONGEST_NAME}}}?)"
_HEADINGS = (
    re.compile(rf"{_NAME}:?(?P<gap>[\s|\u2013-]+|(?=[\[(])){_STAMP}:?"),
    re.compile(rf"{_STAMP}(?P<gap>[\s|\u2013-]+){_NAME}:?"),
)
# Where a time may stand in a line of speech: before it, after its label, and at its end.
_PLACES = (
    re.compile(rf"^(?P<kept>){_STAMP}(?:\s+[-\u2013|]\s|\s+|$)"),
    re.compile(rf"^(?P<kept>[^\W\d][^:]{{0,{LONGEST_NAME}}}[:\uff1a]\s*){_STAMP}(?:\s+|$)"),
    re.compile(rf"(?P<kept>\s){_STAMP}$"),
)
_NAME_BEFORE_TIME = re.compile(rf"{_NAME}\s+{_STAMP}:?\s+(?P<text>.+)")
_NAME_IN_A_CELL = re.compile(rf"{_NAME}\s*\t\s*(?P<text>.+)")
_NUMBERED_SPEAKER = re.compile(r"(?i)(unknown )?speaker[ _]\w{1,2}")
_REMARK = re.compile(
    r"WEBVTT|Transcribed by https?://\S+|.{1,80} (started|stopped) transcription|[-=_*]{3,}"
)


class _Heading(NamedTuple):
    name: str
    is_timed: bool


def from_plain_text(lines: Sequence[str]) -> Iterator[TextLine]:
    """Blank lines part the paragraphs. Where there are none, each line is one."""
    texts = ["" if _REMARK.fullmatch(line.strip()) else line.strip() for line in lines]
    filled = [number for number, text in enumerate(texts) if text]
    headings = _headings(texts, filled)
    spoken = [number for number in filled if number not in headings]
    without_times = dict(zip(spoken, _without_times([texts[n] for n in spoken]), strict=True))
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


def _headings(texts: Sequence[str], filled: Sequence[int]) -> dict[int, _Heading]:
    """Finds the lines that hold only a speaker's name, with or without a time.

    One such line could be speech, so the file as a whole must be laid out that way.
    """
    matches = {
        number: match
        for number in filled
        if (match := next(filter(None, (e.fullmatch(texts[number]) for e in _HEADINGS)), None))
    }
    uses = Counter(match["name"] for match in matches.values())
    following = dict(itertools.pairwise(filled))

    def could_be_name(match: re.Match[str]) -> bool:
        name = match["name"]
        is_set_off = len(match["gap"]) > 1 or match["gap"] == "\t" or uses[name] > 1
        return is_name(name.strip("[]")) or (is_set_off and is_name(name.strip("[]").title()))

    shaped = {number: match for number, match in matches.items() if could_be_name(match)}
    timed = {number for number in filled if _PLACES[0].match(texts[number])} | shaped.keys()
    above_text = {n: m for n, m in shaped.items() if n in following and following[n] not in timed}
    is_sure = any(len(m["gap"]) != 1 or _is_plainly_a_time(m) for m in above_text.values())
    if (len(above_text) > 1 or is_sure) and 2 * len(above_text) >= len(timed):
        names = {match["name"] for match in above_text.values()}
        return {
            number: _Heading(match["name"].strip("[] "), True)
            for number, match in shaped.items()
            if match["name"] in names
        }
    bare = Counter(
        texts[n] for n in following if is_name(texts[n]) and not is_name(texts[following[n]])
    )
    is_usual = len(bare) > 1 and 4 * bare.total() >= len(filled)
    return {
        number: _Heading(text, False)
        for number in following
        if _NUMBERED_SPEAKER.fullmatch(text := texts[number])
        or (is_usual and text in bare and max(bare.values()) > 1)
    }


def _without_times(texts: Sequence[str]) -> list[str]:
    """Takes out times, and makes a label of a name that only a time or a tab sets off."""
    texts = _with_labels(_NAME_BEFORE_TIME, texts)
    for place in _PLACES:
        matches = [place.search(text) for text in texts]
        # People say "10:30" too, but not in that place in every other line.
        is_usual = sum(map(bool, matches)) >= max(2, len(texts) / 4)
        texts = [
            text[: match.start()] + match["kept"] + text[match.end() :]
            if match and (is_usual or _is_plainly_a_time(match))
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
