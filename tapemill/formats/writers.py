"""Renders each format. Speech is escaped, so it is never read as a tag, a timing or a formula."""

import csv
import html
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import regex

from tapemill.configs.settings import SubtitleSettings
from tapemill.configs.values import FORMATS, Format
from tapemill.formats import annotations, prose
from tapemill.formats.cues import make_cues
from tapemill.formats.result import (
    Transcription,
    as_result,
    is_dialogue,
    written_language,
)
from tapemill.formats.types import DASH, Cue, CueWord, Line
from tapemill.store.tables.rows import Transcript
from tapemill.text.words import without_controls

# Raising a format's version has its files written again, in every output folder.
VERSIONS: Mapping[Format, int] = dict.fromkeys(FORMATS, 3) | {"ctm": 4, "eaf": 4}

_Escape = Callable[[str], str]

# SRT has no escapes. An invisible word joiner keeps a player from seeing a tag or a timing.
_MARKUP = re.compile(r"(<(?=\S)|\{(?=[\\A-Za-z])|\\(?=[Nnh])|--(?=>)|\d:(?=\d+:\d+[.,]\d))")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LETTER = regex.compile(r"\p{L}")


class RowRenderer:
    """Renders one recording's rows. SRT and WebVTT share their cues where they can."""

    def __init__(
        self, transcript: Transcript, json_words: bool = True, starts: Sequence[float] = ()
    ) -> None:
        """`starts` are the times of a person's own paragraphs."""
        self._transcript, self._json_words, self._starts = transcript, json_words, starts
        self._cues: dict[tuple[SubtitleSettings, bool], list[Cue]] = {}

    def render(self, kind: Format, limits: SubtitleSettings, paragraphs: bool = False) -> bytes:
        """With `paragraphs`, TXT is a reading copy."""
        transcript = self._transcript
        if kind in _ANNOTATIONS:
            return "".join(_ANNOTATIONS[kind](transcript)).encode()
        dialogue = is_dialogue(transcript)
        if kind not in _SUBTITLES:
            result = as_result(transcript, with_words=kind == "json" and self._json_words)
            if kind == "docx":
                return prose.docx(transcript.recording, result, self._starts)
            if kind == "txt" and paragraphs:
                return prose.reading_copy(result, self._starts).encode()
            return render_text(kind, result, dialogue, self._starts).encode()
        with_names = kind == "srt" and any(row.speaker for row in transcript.segments)
        if (style := (limits, with_names)) not in self._cues:
            result, row = as_result(transcript), transcript.recording
            result["language"] = written_language(row.language, row.settings)
            self._cues[style] = make_cues(result, row.duration or 0, *style, dialogue)
        return render_cues(kind, self._cues[style], limits).encode()


def render_cues(kind: Format, cues: list[Cue], limits: SubtitleSettings) -> str:
    return "".join(_SUBTITLES[kind](cues, limits.highlight_words))


def render_text(
    kind: Format, result: Transcription, dialogue: bool = False, starts: Sequence[float] = ()
) -> str:
    """In a `dialogue`, TXT names a speaker only where the speaker changes."""
    return prose.plain_text(result, dialogue, starts) if kind == "txt" else _TEXTS[kind](result)


def _srt(cues: list[Cue], highlight: bool) -> Iterator[str]:
    def escape(text: str) -> str:
        return _MARKUP.sub("\\1\u2060", without_controls(text))

    for number, (cue, start, end, highlighted) in enumerate(_displays(cues, highlight), 1):
        turns = (
            _directed(f"{name}: {text}" if name and not cue.continues else text, right_to_left)
            for name, text, right_to_left in _turns(cue, highlighted, escape)
        )
        times = f"{_timestamp(start)} --> {_timestamp(end)}".replace(".", ",")
        yield "\n".join([str(number), times, *turns, "\n"])


def _vtt(cues: list[Cue], highlight: bool) -> Iterator[str]:
    def escape(text: str) -> str:
        return html.escape(without_controls(text), quote=False)

    yield "WEBVTT\n\n"
    for cue, start, end, highlighted in _displays(cues, highlight):
        close = "</v>" if len(cue.speakers) > 1 else ""
        turns = []
        for name, text, right_to_left in _turns(cue, highlighted, escape):
            shown = _directed(text, right_to_left)
            turns.append(f"<v {name}>{shown}{close}" if name else shown)
        yield "\n".join([f"{_timestamp(start)} --> {_timestamp(end)}", *turns, "\n"])


def _displays(cues: list[Cue], highlight: bool) -> Iterator[tuple[Cue, int, int, CueWord | None]]:
    """Yields each cue with its start, end and highlighted word.

    With highlighting, a cue is repeated from the start of each word. Without it, the word is None.
    """
    for cue in cues:
        if not highlight:
            yield cue, cue.start, cue.end, None
            continue
        words = cue.words
        later = (min(max(word.start, cue.start), cue.end) for word in words[1:])
        spans = itertools.pairwise([cue.start, *later, cue.end])
        for word, (start, end) in zip(words, spans, strict=True):
            if start < end:
                yield cue, start, end, word


def _turns(
    cue: Cue, highlighted: CueWord | None, escape: _Escape
) -> Iterator[tuple[str, str, bool]]:
    """Yields each speaker's name, which may be empty, their text, and whether it runs leftwards."""
    for speaker, grouped in itertools.groupby(cue.lines, lambda line: line[0].speaker):
        dash, lines = DASH if len(cue.speakers) > 1 and not speaker.name else "", list(grouped)
        text = dash + _lines(lines, highlighted, escape)
        yield escape(speaker.name or ""), text, not text.isascii() and _is_right_to_left(lines)


def _is_right_to_left(lines: Sequence[Line]) -> bool:
    """Goes by the first word or by half of them, as a line of Arabic may start with a brand."""
    firsts = (_LETTER.search(word.text) for line in lines for word in line)
    leftwards = [bool(_RIGHT_TO_LEFT.match(first[0])) for first in firsts if first]
    return bool(leftwards) and (leftwards[0] or 2 * sum(leftwards) >= len(leftwards))


def _directed(text: str, right_to_left: bool) -> str:
    """Embeds each line of right-to-left text as such, as libass takes every line to run rightwards.

    It would otherwise put a final full stop at the right, where the sentence begins.
    """
    if not right_to_left:
        return text
    return "\n".join(f"\u202b{line}\u202c" for line in text.split("\n"))


def _lines(speaker_lines: Iterable[Line], highlighted: CueWord | None, escape: _Escape) -> str:
    lines = []
    for line in speaker_lines:
        texts = [word.text for word in line]
        at = next((index for index, word in enumerate(line) if word is highlighted), None)
        if at is None:
            lines.append(escape("".join(texts)))
        else:
            word = texts[at].lstrip()
            before = "".join(texts[:at]) + texts[at].removesuffix(word)
            after = "".join(texts[at + 1 :])
            lines.append(f"{escape(before)}<u>{escape(word)}</u>{escape(after)}")
    return "\n".join(line.strip() for line in lines if line.strip())


def _tsv(result: Transcription) -> str:
    with_names, text = any("speaker" in each for each in result["segments"]), io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(["start", "end", "text", "speaker"][: 3 + with_names])
    for each in result["segments"]:
        cells = [_tsv_cell(each["text"]), _tsv_cell(each.get("speaker", ""))][: 1 + with_names]
        writer.writerow([round(1000 * each["start"]), round(1000 * each["end"]), *cells])
    return text.getvalue()


def _json(result: Transcription) -> str:
    return json.dumps(result, ensure_ascii=False) + "\n"


def _tsv_cell(text: str) -> str:
    """Returns the text, with an apostrophe in front if a spreadsheet would read it as a formula."""
    text = without_controls(text).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _timestamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}.{rest % 1000:03}"


_SUBTITLES: Mapping[Format, Callable[[list[Cue], bool], Iterator[str]]] = {"srt": _srt, "vtt": _vtt}
_ANNOTATIONS: Mapping[Format, Callable[[Transcript], Iterator[str]]] = {
    "rttm": annotations.rttm,
    "ctm": annotations.ctm,
    "textgrid": annotations.textgrid,
    "eaf": annotations.eaf,
}
_TEXTS: Mapping[Format, Callable[[Transcription], str]] = {"tsv": _tsv, "json": _json}
