"""Keeps Chinese in one script, as Whisper switches between simplified and traditional."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from tapemill.text.chinese import CHINESE, convert
from tapemill.text.words import Segment

Script = Literal["simplified", "traditional"]

# OpenCC's own traditional forms (爲, 裏) are not the everyday ones that Whisper writes.
_CONVERSIONS = {
    ("zh", "simplified"): "tw2s",
    ("zh", "traditional"): "s2tw",
    ("yue", "simplified"): "t2s",
    ("yue", "traditional"): "s2hk",
}
# Conversions to skip, as traditional text does not need them:
# 台 is the usual form, and the rest are Cantonese.
_OPTIONAL = {"zh": {"台臺"}, "yue": {"台臺", "吓嚇", "晒曬", "揾搵"}}
_CANTONESE = "吓晒揾"
# Level 1 of GB2312 and of Big5 lists each script's everyday characters.
_EVERYDAY_SIMPLIFIED = "gb2312", b"\xb0\xa1", b"\xd7\xf9"
_EVERYDAY_TRADITIONAL = "big5", b"\xa4\x40", b"\xc6\x7e"


def is_chinese(segment: Segment) -> bool:
    return segment.language in CHINESE


def first_script(segments: Iterable[Segment]) -> Script | None:
    """Returns the script of the first character that only one script has, or None."""
    scripts = (
        script for each in segments if is_chinese(each) for _, script in _script_markers(each.text)
    )
    return next(scripts, None)


def convert_script(segments: Sequence[Segment], script: Script) -> list[Segment]:
    """Converts Chinese segments to `script`, character for character, so word times are kept.

    Some characters belong to both scripts with different meanings: 后 is `queen`, and also the
    simplified 後. These are converted only where the model was writing the other script.
    """
    result = []
    current_script = first_script(segments)
    for segment in segments:
        if is_chinese(segment):
            text = "".join(word.text for word in segment.words)
            markers = _script_markers(text)
            converted = convert(text, _CONVERSIONS[segment.language, script])
            optional = _OPTIONAL[segment.language]
            characters = (
                old
                if old + new in optional
                or (_nearest_script(markers, i) or current_script) == script
                else new
                for i, (old, new) in enumerate(zip(text, converted, strict=True))
            )
            words = [
                replace(word, text="".join(itertools.islice(characters, len(word.text))))
                for word in segment.words
            ]
            segment = replace(segment, words=tuple(words))
            current_script = markers[-1][1] if markers else current_script
        result.append(segment)
    return result


def _script_markers(text: str) -> list[tuple[int, Script]]:
    """Returns the index and the script of each character that only one script has."""
    markers: list[tuple[int, Script]] = []
    forms = zip(text, convert(text, "t2s"), convert(text, "s2t"), strict=True)
    for index, (char, simplified, traditional) in enumerate(forms):
        if char != simplified and not _in_code_range(char, *_EVERYDAY_SIMPLIFIED):
            markers.append((index, "traditional"))
        elif char not in traditional + _CANTONESE and not _in_code_range(
            char, *_EVERYDAY_TRADITIONAL
        ):
            markers.append((index, "simplified"))
    return markers


def _in_code_range(char: str, encoding: str, first: bytes, last: bytes) -> bool:
    return first <= char.encode(encoding, "ignore") <= last


def _nearest_script(markers: Sequence[tuple[int, Script]], index: int) -> Script | None:
    after = bisect.bisect_left(markers, index, key=lambda marker: marker[0])
    around = markers[max(after - 1, 0) : after + 1]
    return min(around, key=lambda marker: abs(marker[0] - index))[1] if around else None
