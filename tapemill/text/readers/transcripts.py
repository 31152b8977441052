"""Reads a person's transcript from SRT, WebVTT, TSV, JSON or plain text, as editors save them."""

import html
import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rapidfuzz import fuzz

from tapemill.configs.errors import UsageError
from tapemill.text.readers.encoding import read_text
from tapemill.text.readers.repeated_text import ConflictError, is_same, merge_edits, without_spaces
from tapemill.text.scripts import is_spoken, is_unspaced_char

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
# Control characters count as spaces. A no-break space stays only before punctuation, as in French.
_SPACES = re.compile(r"(?:[\x00-\x1f\x7f-\x9f\u2028\u2029 ]|\xa0(?=\w))+")
_ALIKE = 50  # percent; two copies of a cue are at least this alike
_NOT_TEXT = re.compile(r"\.(docx?|odt|pages|pdf|rtf|xlsx|ass|ssa|rttm|ctm|eaf|textgrid)")
_EMBEDDING = re.compile("[\u202b\u202c]")  # around each line of a right-to-left cue


_Cue = tuple[tuple[float, float], str]  # its times and its text


@dataclass(frozen=True)
class TextLine:
    """A line of plain text, a segment, or what one speaker says in a cue."""

    text: str
    speaker: str | None = None
    channel: int | None = None
    times: tuple[float, float] | None = None  # seconds; a hint, as nobody may have checked them


def read_transcript(file: Path, unedited: Sequence[str] = ()) -> list[TextLine]:
    """Returns the lines that hold text. Labels such as `Ann:` are still in it.

    `unedited` holds the stored segments' texts in order of time. Where a file says the same thing
    twice, they tell which copy was edited.
    """
    found = read_lines(file, unedited)
    if not any(is_spoken(each.text) for each in found):
        raise UsageError(f"{file} holds no words, so nothing was changed. Was it saved whole?")
    return found


def read_lines(file: Path, unedited: Sequence[str] = ()) -> list[TextLine]:
    """Does the same for a file that may be empty."""
    suffix = file.suffix.lower()
    text = "" if _NOT_TEXT.fullmatch(suffix) else read_text(file, MAX_BYTES)
    if _NOT_TEXT.fullmatch(suffix) or text.startswith("{\\rtf"):
        raise UsageError(
            f"{file} is not SRT, VTT, TSV, JSON or plain text. Save it as one of those."
        )
    lines = text.split("\n")
    if suffix == ".json":
        found = _from_json(file, text, unedited)
    elif "text" in (header := lines[0].lower().split("\t")) and len(header) > 1:
        found = list(_from_table(header, lines[1:]))
    elif any(map(_TIMING.fullmatch, lines)):
        is_vtt = suffix == ".vtt" or text.startswith("WEBVTT")
        lines = [_EMBEDDING.sub("", line) for line in lines]
        cues = _without_highlights(file, _cues(file, lines, is_vtt), unedited)
        found = list(_from_cues(cues, is_vtt))
    else:
        found = [TextLine(_without_time(line)) for line in lines if line.strip() != "WEBVTT"]
    found = [replace(each, text=_SPACES.sub(" ", each.text).strip()) for each in found]
    return [each for each in found if each.text]


def _without_time(line: str) -> str:
    return line[match.end() :] if (match := _LEADING_TIME.match(line)) else line


def _from_cues(cues: Iterable[_Cue], is_vtt: bool) -> Iterator[TextLine]:
    for times, body in cues:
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


def _cues(file: Path, lines: Sequence[str], is_vtt: bool) -> Iterator[_Cue]:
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


def _from_table(header: Sequence[str], lines: Sequence[str]) -> Iterator[TextLine]:
    for line in lines:
        row = dict(zip(header, map(_cell, line.split("\t")), strict=False))
        yield TextLine(row.get("text", ""), row.get("speaker", "").strip() or None)


def _cell(text: str) -> str:
    """Undoes a spreadsheet's quoting. Quotation marks that a person typed stay."""
    if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', text):
        text = quoted[1].replace('""', '"')
    return re.sub(r"^'(?=[=+\-@])", "", text)


def _from_json(file: Path, text: str, unedited: Sequence[str]) -> list[TextLine]:
    try:
        result = json.loads(text, strict=False, parse_constant=int)  # which refuses NaN
        result = {"segments": result} if isinstance(result, list) else result
        stored, whole = set(unedited), result.get("text") or ""
        lines = [_from_segment(each, stored) for each in result.get("segments") or ()]
        if not lines:
            return list(map(TextLine, whole.split("\n")))
        in_parts = " ".join(line.text for line in lines)
        is_ours = len(lines) == len(unedited) and any(line.text.strip() in stored for line in lines)
        if (
            is_ours
            and whole
            and not any(is_same(whole, each) for each in (in_parts, "".join(unedited)))
        ):
            texts = merge_edits(unedited, [whole, in_parts])
            lines = [replace(line, text=own) for line, own in zip(lines, texts, strict=True)]
    except ConflictError as error:
        raise UsageError(
            f'{file}: the whole text and a segment change "{error}" in different ways. '
            "Make them agree."
        ) from None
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
