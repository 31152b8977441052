"""Renders each format. Speech is escaped, so it is never read as a tag, a timing or a formula."""

import csv
import html
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from tapemill.configs.rttm import rttm_name
from tapemill.configs.settings import SubtitleSettings
from tapemill.configs.values import Format
from tapemill.formats.cues import make_cues
from tapemill.formats.result import (
    ResultSegment,
    Transcription,
    as_result,
    is_dialogue,
    written_language,
)
from tapemill.formats.types import DASH, Cue, CueWord, Line
from tapemill.model.words import join_texts
from tapemill.tables.schemas import Transcript

VERSION = 2  # raise it when a change makes the same rows render differently

_PARAGRAPH_PAUSE = 2  # seconds

_Escape = Callable[[str], str]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# SRT has no escapes. An invisible word joiner keeps a player from seeing a tag or a timing.
_MARKUP = re.compile(r"(<(?=\S)|\{(?=[\\A-Za-z])|\\(?=[Nnh])|--(?=>)|\d:(?=\d+:\d+[.,]\d))")


class RowRenderer:
    """Renders one recording's rows. SRT and WebVTT share their cues where they can."""

    def __init__(self, transcript: Transcript, json_words: bool = True) -> None:
        self._transcript, self._json_words = transcript, json_words
        self._cues: dict[tuple[SubtitleSettings, bool], list[Cue]] = {}

    def render(self, kind: Format, limits: SubtitleSettings) -> bytes:
        transcript = self._transcript
        if kind == "rttm":
            return "".join(_rttm(transcript)).encode()
        dialogue = is_dialogue(transcript)
        if kind not in _SUBTITLES:
            result = as_result(transcript, with_words=kind == "json" and self._json_words)
            return render_text(kind, result, dialogue).encode()
        with_names = kind == "srt" and any(row.speaker for row in transcript.segments)
        if (style := (limits, with_names)) not in self._cues:
            result, row = as_result(transcript), transcript.recording
            result["language"] = written_language(row)
            self._cues[style] = make_cues(result, row.duration or 0, *style, dialogue)
        return render_cues(kind, self._cues[style], limits).encode()


def render_cues(kind: Format, cues: list[Cue], limits: SubtitleSettings) -> str:
    return "".join(_SUBTITLES[kind](cues, limits.highlight_words))


def render_text(kind: Format, result: Transcription, dialogue: bool = False) -> str:
    """In a `dialogue`, TXT names a speaker only where the speaker changes."""
    return _dialogue(result) if kind == "txt" and dialogue else _TEXTS[kind](result)


def _srt(cues: list[Cue], highlight: bool) -> Iterator[str]:
    def escape(text: str) -> str:
        return _MARKUP.sub("\\1\u2060", _without_controls(text))

    for number, (cue, start, end, highlighted) in enumerate(_displays(cues, highlight), 1):
        turns = (
            f"{name}: {text}" if name and not cue.continues else text
            for name, text in _turns(cue, highlighted, escape)
        )
        times = f"{_timestamp(start)} --> {_timestamp(end)}".replace(".", ",")
        yield "\n".join([str(number), times, *turns, "\n"])


def _vtt(cues: list[Cue], highlight: bool) -> Iterator[str]:
    def escape(text: str) -> str:
        return html.escape(_without_controls(text), quote=False)

    yield "WEBVTT\n\n"
    for cue, start, end, highlighted in _displays(cues, highlight):
        close = "</v>" if len(cue.speakers) > 1 else ""
        turns = (
            f"<v {name}>{text}{close}" if name else text
            for name, text in _turns(cue, highlighted, escape)
        )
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


def _turns(cue: Cue, highlighted: CueWord | None, escape: _Escape) -> Iterator[tuple[str, str]]:
    """Yields the name and text of each speaker in the cue. The name may be empty."""
    for speaker, speaker_lines in itertools.groupby(cue.lines, lambda line: line[0].speaker):
        dash = DASH if len(cue.speakers) > 1 and not speaker.name else ""
        yield escape(speaker.name or ""), dash + _lines(speaker_lines, highlighted, escape)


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


def _txt(result: Transcription) -> str:
    return "".join(_line([segment]) for segment in result["segments"])


def _dialogue(result: Transcription) -> str:
    """Returns a line for each turn. A long one goes on in a new line after a long pause."""
    lines: list[list[ResultSegment]] = []
    for segment in result["segments"]:
        last = lines[-1][-1] if lines else None
        same = last and last.get("speaker") == segment.get("speaker")
        if not last or not same or segment["start"] - last["end"] > _PARAGRAPH_PAUSE:
            lines.append([])
        lines[-1].append(segment)
    return "".join(map(_line, lines))


def _line(segments: Sequence[ResultSegment]) -> str:
    name = f"{segments[0]['speaker']}: " if "speaker" in segments[0] else ""
    text = join_texts(_without_controls(segment["text"]).strip() for segment in segments)
    return f"{_without_controls(name)}{text}\n"


def _rttm(transcript: Transcript) -> Iterator[str]:
    name = rttm_name(PurePosixPath(transcript.recording.path).stem)
    for turn in transcript.turns:
        start, end = round(turn.start_time, 3), round(turn.end_time, 3)
        speaker = rttm_name(turn.speaker or f"channel_{turn.channel}")
        times = f"{start:.3f} {end - start:.3f}"
        yield f"SPEAKER {name} {turn.channel + 1} {times} <NA> <NA> {speaker} <NA> <NA>\n"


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
    text = _without_controls(text).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _without_controls(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _timestamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}.{rest % 1000:03}"


_SUBTITLES: Mapping[Format, Callable[[list[Cue], bool], Iterator[str]]] = {"srt": _srt, "vtt": _vtt}
_TEXTS: Mapping[Format, Callable[[Transcription], str]] = {"txt": _txt, "tsv": _tsv, "json": _json}
