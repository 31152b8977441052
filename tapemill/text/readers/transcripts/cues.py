"""Reads SRT, WebVTT and SBV. An edit often breaks their rules, which a strict parser refuses."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rapidfuzz import fuzz

from tapemill.configs.errors import UsageError
from tapemill.text.readers.repeated_text import ConflictError, merge_edits, without_spaces
from tapemill.text.readers.transcripts.heard import Heard
from tapemill.text.readers.transcripts.lines import LONGEST_NAME, TextLine, is_name, join_lines
from tapemill.text.scripts import is_spoken

_CLOCK = r"(?:(\d+):)?(\d+):(\d+)(?:[.,:](\d+))?"
_EXACT = r"\d+:\d+(?::\d+)?[.,]\d"
# SBV has a comma for the arrow, and an edit may have lost it.
_TIMING = re.compile(
    rf"\s*\[?{_CLOCK}(?:\s*[-\u2013\u2014]+\s?>\s*|[\s,>\-\u2013\u2014]+(?={_EXACT}))"
    rf"{_CLOCK}\]?(.*)"
)
_BROKEN_TIMING = re.compile(r"\s*\d+:\d+\S*\s*-->|.*-->\s*\d+:\d+:\d|\s*\d+:\d+:\d+[.,]\d\d\d\b")
_CUE_SETTINGS = re.compile(r"(\s+(align|line|position|region|size|vertical|[XY][12]):\S+)+\s*$")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_TAG = re.compile(
    r"<rt>.*?</rt>|</?(?:[biucsv]|em|strong|font|span|ruby|lang)(?:[\s.][^>]*)?>|<[\d:.]+>|\{\\[^}]*\}"
    r"|\{[yY]:\w+\}",
    re.IGNORECASE,
)
_NEW_SPEAKER = re.compile(r"\s*(?:[-\u2013\u2014]\s|>>|&gt;&gt;)\s*")
_MAY_BE_LABEL = re.compile(rf"[^:]{{1,{LONGEST_NAME}}}[:\uff1a]")
_ALIKE = 50  # percent; two copies of a cue are at least this alike
_EMBEDDING = re.compile("[\u202b\u202c]")  # around each line of a right-to-left cue

_Cue = tuple[tuple[float, float], str]  # its times and its text


def has_cues(lines: Sequence[str]) -> bool:
    return any(map(_TIMING.fullmatch, lines))


def from_cues(file: Path, lines: Sequence[str], unedited: Sequence[str]) -> Iterator[TextLine]:
    is_vtt = file.suffix.lower() == ".vtt" or lines[0].startswith("WEBVTT")
    lines = [_EMBEDDING.sub("", line) for line in lines]
    for number, line in enumerate(lines, 1):
        if _BROKEN_TIMING.match(line) and not _TIMING.fullmatch(line):
            raise UsageError(
                f"{file}, line {number}: the cue's times cannot be read. "
                "Write them as 00:01:02,500 --> 00:01:04,000."
            )
    timings = {n: match for n, line in enumerate(lines) if (match := _TIMING.fullmatch(line))}
    # A title, or a cue that has lost its times, which its number shows.
    above = ["", "", *lines[: min(timings)]]
    is_cue = "1" in (line.strip() for line in above[:-1])
    for line in _body(above, is_vtt, is_numbered=True, is_last=False).split("\n"):
        yield TextLine(_TAG.sub("", line), is_timed=is_cue)
    cues = list(_without_highlights(file, _cues(lines, timings, is_vtt), unedited))
    yield from _turns(_with_voices(_without_rolling(cues), Heard(unedited)))


def _cues(lines: Sequence[str], timings: dict[int, re.Match[str]], is_vtt: bool) -> Iterator[_Cue]:
    """Goes by the timing lines alone, as numbers and blank lines are often wrong after an edit."""
    is_numbered = 2 * sum(n > 0 and lines[n - 1].strip().isdigit() for n in timings) > len(timings)
    for first, last in itertools.pairwise([*timings, len(lines)]):
        groups = timings[first].groups()
        body = [_CUE_SETTINGS.sub("", groups[8]), *lines[first + 1 : last]]
        times = _seconds(*groups[:4]), _seconds(*groups[4:8])
        yield times, _body(body, is_vtt, is_numbered, last == len(lines))


def _body(lines: Sequence[str], is_vtt: bool, is_numbered: bool, is_last: bool) -> str:
    """Returns the text up to the next timing, without notes and the cues' numbers or names."""
    if not is_last and len(lines) > 2:
        is_apart, is_number = not lines[-2].strip(), lines[-1].strip().isdigit()
        is_identifier = (is_vtt and is_apart) or (is_number and (is_apart or is_numbered))
        lines = lines[:-1] if is_identifier else lines
    first, *others = re.split(r"\n\s*\n", "\n".join(lines))
    later = (re.sub(r"\A\d+\s*\n", "", each) for each in others if not _NOT_A_CUE.match(each))
    return "\n".join([first, *later]).strip()


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * float(hours or 0) + 60 * float(minutes) + float(f"{seconds}.{fraction or 0}")


def _without_highlights(
    file: Path, cues: Iterable[_Cue], unedited: Sequence[str]
) -> Iterator[_Cue]:
    """Yields a cue that is repeated to underline each word once, with the edits of every copy."""
    groups: list[list[_Cue]] = []
    for times, body in cues:
        (_, end), before = groups[-1][-1] if groups else ((0, 0), "")
        bare = [_TAG.sub("", each) for each in (before, body)]
        goes_on = "<u>" in before and is_spoken(_TAG.sub("", body.partition("<u>")[0]))
        if not (goes_on and end == times[0] and before != body and fuzz.ratio(*bare) >= _ALIKE):
            groups.append([])
        groups[-1].append((times, body))
    stored = without_spaces("".join(unedited))

    def is_unedited(text: str) -> bool:
        return without_spaces(re.sub(r"(?m)^(- |[^:\n]*: )", "", _TAG.sub("", text))) in stored

    for group in groups:
        copies = Counter(re.sub("</?u>", "", body) for _, body in group)
        base = max(copies, key=lambda text: (len(copies) == 1 or is_unedited(text), copies[text]))
        try:
            yield (group[0][0][0], group[-1][0][1]), merge_edits([base], copies)[0]
        except ConflictError as error:
            raise UsageError(
                f'{file}: the repeats of the cue at {group[0][0][0]:.1f} s change "{error}" in '
                "different ways. Make them agree."
            ) from None


def _without_rolling(cues: Sequence[_Cue]) -> Sequence[_Cue]:
    """Leaves each cue only its new words, if the cues scroll, as YouTube's captions do."""
    shown = [_TAG.sub("", _VOICE.sub(r"\1: ", body)).strip() for _, body in cues]
    rests = [_new_part(*pair) for pair in itertools.pairwise(["", *shown])]
    scrolled = sum(rest not in ("", whole) for rest, whole in zip(rests, shown, strict=True))
    # People repeat themselves too, but then the repeat has no line of its own.
    least = (
        2
        if any(r and whole.endswith(f"\n{r}") for r, whole in zip(rests, shown, strict=True))
        else 5
    )
    if scrolled < max(least, (len(cues) - 1) / 3):
        return cues
    return [(times, rest) for (times, _), rest in zip(cues, rests, strict=True)]


def _new_part(before: str, text: str) -> str:
    """Returns what follows the lines that a cue repeats from the end of the one before."""
    lines = [line.strip() for line in before.split("\n")]
    for first in range(len(lines)):
        repeated = r"\s+".join(map(re.escape, " ".join(lines[first:]).split()))
        if repeated and (match := re.match(rf"{repeated}(\s+|$)", text)):
            return text[match.end() :]
    return text


def _with_voices(cues: Sequence[_Cue], heard: Heard) -> Sequence[_Cue]:
    """Makes a voice of each cue's first line if nearly all are names, as Teams writes them."""
    split = [(times, *body.partition("\n")[::2]) for times, body in cues if body]
    uses = [(first.strip(), rest) for _, first, rest in split if rest and is_name(first.strip())]
    names = {name for name, _ in uses}
    names -= heard.as_speech(uses) if 2 * len(uses) >= len(split) else names
    count = sum(first.strip() in names for _, first, _ in split)
    if count < max(2, 0.6 * len(split)) or len(names) > max(2, 0.75 * count):
        return cues
    return [
        (times, f"<v {html.escape(first)}>{rest}" if rest or first.strip() in names else first)
        for times, first, rest in split
    ]


def _turns(cues: Iterable[_Cue]) -> Iterator[TextLine]:
    for times, body in cues:
        turns: list[TextLine] = []
        for line in re.sub(r"\\[Nn]|<br ?/?>|(?<=.)(?=<v[ .])", "\n", body).split("\n"):
            voice, text = _VOICE.search(line), _TAG.sub("", line).replace("\\h", " ")
            text = text.replace("\u2060", "").strip()
            dash = _NEW_SPEAKER.match(text)
            name = html.unescape(voice[1]).strip() if voice else None
            text = text[dash.end() :] if dash else text
            turns.append(TextLine(text, name or None, times=times, is_timed=True))
            # A line that may start with a label stays apart. Any other goes on from the last.
            if len(turns) > 1 and not (voice or dash or _MAY_BE_LABEL.match(text)):
                last, before = turns.pop(), turns.pop()
                turns.append(replace(before, text=join_lines(before.text, last.text)))
        yield from turns
