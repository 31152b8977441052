"""Reads a transcript from JSON in the form of openai-whisper's result."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tapemill.configs.errors import UsageError
from tapemill.text.readers.repeated_text import ConflictError, is_same, merge_edits
from tapemill.text.readers.transcripts.lines import TextLine
from tapemill.text.scripts import is_unspaced_char


def from_json(file: Path, text: str, unedited: Sequence[str]) -> list[TextLine]:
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
        is_timed=True,
    )
