"""The text of each format. What was said stays text: never a tag, a timing or a formula."""

import csv
import html
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping

from tapemill.configs.settings import Subtitles
from tapemill.configs.values import Format
from tapemill.stages.formats.cues import Cue, Piece, make_cues
from tapemill.stages.formats.result import Transcription

VERSION = 1  # raise it when the same rows give another file

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# SRT has no escapes. An invisible word joiner keeps a player from seeing a tag or a timing.
_MARKUP = re.compile(r"(<(?=\S)|\{(?=[\\A-Za-z])|\\(?=[Nnh])|--(?=>))")


def render(kind: Format, result: Transcription, seconds: float, limits: Subtitles) -> str:
    if kind in _SUBTITLES:
        cues = make_cues(result, seconds, limits, named=kind == "srt")
        return "".join(_SUBTITLES[kind](cues, limits.highlight_words))
    return _TEXTS[kind](result)


def _srt(cues: list[Cue], highlight: bool) -> Iterator[str]:
    def escape(text: str) -> str:
        return _MARKUP.sub("\\1\u2060", _plain(text))

    for number, (cue, start, end, lit) in enumerate(_frames(cues, highlight), 1):
        name = f"{escape(cue.speaker)}: " if cue.speaker else ""
        times = f"{_clock(start)} --> {_clock(end)}".replace(".", ",")
        yield f"{number}\n{times}\n{name}{_lines(cue, lit, escape)}\n\n"


def _vtt(cues: list[Cue], highlight: bool) -> Iterator[str]:
    def escape(text: str) -> str:
        return html.escape(_plain(text), quote=False)

    yield "WEBVTT\n\n"
    for cue, start, end, lit in _frames(cues, highlight):
        voice = f"<v {escape(cue.speaker)}>" if cue.speaker else ""
        yield f"{_clock(start)} --> {_clock(end)}\n{voice}{_lines(cue, lit, escape)}\n\n"


def _frames(cues: list[Cue], highlight: bool) -> Iterator[tuple[Cue, int, int, Piece | None]]:
    """With highlighting, a cue is shown anew as each word begins, with that word underlined."""
    for cue in cues:
        if not highlight:
            yield cue, cue.start, cue.end, None
            continue
        words = [word for line in cue.lines for word in line]
        later = (min(max(word.start, cue.start), cue.end) for word in words[1:])
        spans = itertools.pairwise([cue.start, *later, cue.end])
        for word, (start, end) in zip(words, spans, strict=True):
            if start < end:
                yield cue, start, end, word


def _lines(cue: Cue, lit: Piece | None, escape: Callable[[str], str]) -> str:
    lines = []
    for line in cue.lines:
        texts = [word.text for word in line]
        at = next((index for index, word in enumerate(line) if word is lit), None)
        if at is None:
            lines.append(escape("".join(texts)))
        else:
            word = texts[at].lstrip()
            before = "".join(texts[:at]) + texts[at].removesuffix(word)
            after = "".join(texts[at + 1 :])
            lines.append(f"{escape(before)}<u>{escape(word)}</u>{escape(after)}")
    return "\n".join(line.strip() for line in lines if line.strip())


def _txt(result: Transcription) -> str:
    lines = []
    for segment in result["segments"]:
        name = f"{segment['speaker']}: " if "speaker" in segment else ""
        lines.append(f"{_plain(name)}{_plain(segment['text']).strip()}\n")
    return "".join(lines)


def _tsv(result: Transcription) -> str:
    named, text = any("speaker" in each for each in result["segments"]), io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(["start", "end", "text", "speaker"][: 3 + named])
    for each in result["segments"]:
        cells = [_cell(each["text"]), _cell(each.get("speaker", ""))][: 1 + named]
        writer.writerow([round(1000 * each["start"]), round(1000 * each["end"]), *cells])
    return text.getvalue()


def _json(result: Transcription) -> str:
    return json.dumps(result, ensure_ascii=False) + "\n"


def _cell(text: str) -> str:
    """A spreadsheet would take these for the start of a formula."""
    text = _plain(text).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _plain(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _clock(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}.{rest % 1000:03}"


_SUBTITLES: Mapping[Format, Callable[[list[Cue], bool], Iterator[str]]] = {"srt": _srt, "vtt": _vtt}
_TEXTS: Mapping[Format, Callable[[Transcription], str]] = {"txt": _txt, "tsv": _tsv, "json": _json}
