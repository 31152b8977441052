"""Reads a person's transcript from SRT, WebVTT, TSV, JSON or plain text, as editors save them."""

import csv
import html
import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tapemill.configs.errors import UsageError
from tapemill.configs.text import read_text
from tapemill.configs.writing import is_spoken, is_unspaced_char

MAX_BYTES = 100_000_000  # JSON with word times takes about 1.2 MB an hour

_CLOCK = r"(?:(\d+):)?(\d+):(\d+)(?:[.,:](\d+))?"
_TIMING = re.compile(rf"\s*\[?{_CLOCK}\s*[-\u2013\u2014]+\s?>\s*{_CLOCK}(?:\](.*)|.*)")
_LEADING_TIME = re.compile(
    r"\s*[\[(]\d+:\d\d(:\d\d)?([.,]\d+)?[\])]\s*|\s*\d+:\d\d:\d\d([.,]\d+)?(\s+|$)"
)
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_TAG = re.compile(
    r"<rt>.*?</rt>|</?(?:[biucsv]|em|strong|font|span|ruby|lang)(?:[\s.][^>]*)?>|<[\d:.]+>|\{\\[^}]*\}"
    r"|\{[yY]:\w+\}",
    re.IGNORECASE,
)
_NEW_SPEAKER = re.compile(r"\s*(?:[-\u2013\u2014]\s|>>)\s*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029 ]+")
_NOT_TEXT = (".doc", ".docx", ".odt", ".pages", ".pdf", ".rtf", ".xlsx", ".ass", ".ssa", ".rttm")


@dataclass(frozen=True)
class TextLine:
    """A line of plain text, a segment, or what one speaker says in a cue."""

    text: str
    speaker: str | None = None
    channel: int | None = None
    times: tuple[float, float] | None = None  # seconds; a hint, as nobody may have checked them


def read_transcript(file: Path, unedited: Collection[str] = ()) -> list[TextLine]:
    """Returns the lines that hold text. Labels such as `Ann:` are still in it.

    JSON says everything twice or more. `unedited` holds the stored segments' texts, which tell
    the copy that was edited from the others.
    """
    suffix = file.suffix.lower()
    text = "" if suffix in _NOT_TEXT else read_text(file, MAX_BYTES)
    if suffix in _NOT_TEXT or text.startswith("{\\rtf"):
        raise UsageError(
            f"{file} is not SRT, VTT, TSV, JSON or plain text. Save it as one of those."
        )
    lines = text.split("\n")
    if suffix == ".json":
        found = _from_json(file, text, unedited)
    elif "text" in (header := lines[0].lower().split("\t")) and len(header) > 1:
        found = list(_from_table(header, lines[1:]))
    elif any(map(_TIMING.fullmatch, lines)):
        found = list(_from_cues(file, lines, is_vtt=suffix == ".vtt" or text.startswith("WEBVTT")))
    else:
        found = [TextLine(_without_time(line)) for line in lines if line.strip() != "WEBVTT"]
    found = [replace(each, text=_CONTROL.sub(" ", each.text).strip()) for each in found]
    if not any(is_spoken(each.text) for each in found):
        raise UsageError(f"{file} holds no words, so nothing was changed. Was it saved whole?")
    return [each for each in found if each.text]


def _without_time(line: str) -> str:
    return line[match.end() :] if (match := _LEADING_TIME.match(line)) else line


def _from_cues(file: Path, lines: Sequence[str], is_vtt: bool) -> Iterator[TextLine]:
    for times, body in _without_highlights(list(_cues(file, lines, is_vtt))):
        turns: list[TextLine] = []
        for line in re.sub(r"\\[Nn]|<br ?/?>|(?<=.)(?=<v[ .])", "\n", body).split("\n"):
            voice, text = _VOICE.search(line), _TAG.sub("", line).replace("\\h", " ")
            text = (html.unescape(text) if is_vtt else text).replace("\u2060", "").strip()
            dash = _NEW_SPEAKER.match(text)
            name = html.unescape(voice[1]).strip() if voice else None
            turns.append(TextLine(text[dash.end() :] if dash else text, name or None, None, times))
            # A line that may start with a label stays apart. Any other goes on from the last.
            if len(turns) > 1 and not (voice or dash or re.match(r"[^:]{1,40}[:\uff1a]", text)):
                last, before = turns.pop(), turns.pop()
                turns.append(replace(before, text=join_lines(before.text, last.text)))
        yield from turns


def join_lines(first: str, second: str) -> str:
    """Undoes a line break, which stood for no space in a script without spaces."""
    touching = (
        not first or not second or (is_unspaced_char(first[-1]) and is_unspaced_char(second[0]))
    )
    return first + ("" if touching else " ") + second


def _cues(
    file: Path, lines: Sequence[str], is_vtt: bool
) -> Iterator[tuple[tuple[float, float], str]]:
    """Goes by the timing lines alone, as numbers and blank lines are often wrong after an edit."""
    timings = {n: match for n, line in enumerate(lines) if (match := _TIMING.fullmatch(line))}
    for number, line in enumerate(lines):
        if number not in timings and re.match(r"\s*\d+:\d+\S*\s*-->|.*-->\s*\d+:\d+:\d", line):
            raise UsageError(
                f"{file}, line {number + 1}: the cue's times cannot be read. "
                "Write them as 00:01:02,500 --> 00:01:04,000."
            )
    for first, last in itertools.pairwise([*timings, len(lines)]):
        body = [timings[first][9] or "", *lines[first + 1 : last]]
        if last < len(lines) and len(body) > 1:
            after_blank = is_vtt and len(body) > 2 and not body[-2].strip()
            numbered = body[-1].strip().isdigit() and len(body) > 2
            body = body[:-1] if after_blank or numbered else body
        blocks = re.split(r"\n\s*\n", "\n".join(body).strip())
        kept = [
            b for n, b in enumerate(blocks) if not (n and re.match(r"(NOTE|STYLE|REGION)\b", b))
        ]
        groups = timings[first].groups()
        yield (_seconds(*groups[:4]), _seconds(*groups[4:8])), "\n".join(kept)


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * float(hours or 0) + 60 * float(minutes) + float(f"{seconds}.{fraction or 0}")


def _without_highlights(
    cues: Sequence[tuple[tuple[float, float], str]],
) -> Iterator[tuple[tuple[float, float], str]]:
    """Yields a cue that is repeated to underline each word once. An edited copy wins."""
    groups: list[list[tuple[tuple[float, float], str]]] = []
    for times, body in cues:
        (_, end), before = groups[-1][-1] if groups else ((0, 0), "")
        bare = [set(_TAG.sub("", each).split()) for each in (before, body)]
        alike = 2 * len(bare[0] & bare[1]) >= len(bare[0]) and before != body
        if not (alike and end == times[0] and "<u>" in before and body.find("<u>") > 0):
            groups.append([])
        groups[-1].append((times, body))
    for group in groups:
        versions = Counter(re.sub("</?u>", "", body) for _, body in group)
        yield (group[0][0][0], group[-1][0][1]), min(versions, key=versions.__getitem__)


def _from_table(header: Sequence[str], lines: Sequence[str]) -> Iterator[TextLine]:
    for line in lines:  # one at a time, so that a stray quote cannot swallow the rest
        row = dict(
            zip(header, next(csv.reader([line[:100_000]], delimiter="\t"), []), strict=False)
        )
        text, speaker = (re.sub(r"^'(?=[=+\-@])", "", row.get(n, "")) for n in ("text", "speaker"))
        yield TextLine(text, speaker.strip() or None)


def _from_json(file: Path, text: str, unedited: Collection[str]) -> list[TextLine]:
    try:
        result = json.loads(text, strict=False, parse_constant=int)  # which refuses NaN
        result = {"segments": result} if isinstance(result, list) else result
        lines = [_from_segment(each, unedited) for each in result.get("segments") or ()]
        whole = result.get("text") or ""
        in_parts = "".join(line.text for line in lines)
        if (
            all(line.text.strip() in unedited for line in lines)
            and (
                whole
                and "".join(whole.split()) != "".join(in_parts.split())
                and len(lines) >= len(unedited)
            )
        ) or not lines:
            return list(map(TextLine, whole.split("\n")))
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{file}, line {error.lineno}: this is not valid JSON ({error.msg}). A quotation mark "
            'within text is written \\".'
        ) from error
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(
            f'{file} is not a transcript. It should hold "segments", each with a "text".'
        ) from error
    return lines


def _from_segment(segment: dict[str, Any], unedited: Collection[str]) -> TextLine:
    words = [word["word"] for word in segment.get("words") or ()]
    spaced = any(word[:1].isspace() or is_unspaced_char(word[:1]) for word in words)
    text, of_words = segment.get("text", ""), ("" if spaced else " ").join(words)
    if of_words and (text.strip() in unedited or "text" not in segment):
        text = of_words
    start, end, channel = (segment.get(name) for name in ("start", "end", "channel"))
    return TextLine(
        text + "",
        str(segment.get("speaker") or "").strip() or None,
        None if channel is None else int(channel),
        None if start is None or end is None else (float(start), float(end)),
    )
