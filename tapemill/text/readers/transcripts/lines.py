"""A line of a transcript, whatever form its file has."""

import re
from dataclasses import dataclass

from tapemill.text.scripts import is_unspaced_char

LONGEST_NAME = 80  # characters, as in "Dr. Anna van der Berg | Example Bank (she/her)"
_MOST_NAME_WORDS, _LONGEST_PARTICLE = 10, 3
_MOST_CHARACTERS = 5  # of a name in a script without spaces


@dataclass(frozen=True)
class TextLine:
    """A line of plain text, a segment, or what one speaker says in a cue."""

    text: str
    speaker: str | None = None
    channel: int | None = None
    times: tuple[float, float] | None = None  # seconds; a hint, as nobody may have checked them
    paragraph: int | None = None  # in plain text, the line at which its paragraph starts
    is_timed: bool = False  # it came with a time, so it is speech and no title


def join_lines(first: str, second: str) -> str:
    """Undoes a line break, which stood for no space in a script without spaces."""
    touching = (
        not first or not second or (is_unspaced_char(first[-1]) and is_unspaced_char(second[0]))
    )
    return first + ("" if touching else " ") + second


def is_name(text: str) -> bool:
    """Says whether a text is written as names are, such as Anna van Dijk or Speaker 2."""
    words = re.sub(r"\s*\([^()]*\)$", "", text).split()
    if not 0 < len(words) <= _MOST_NAME_WORDS or len(text) > LONGEST_NAME:
        return False
    if re.search(r"[?!:\"“”。\uff01\uff0c\uff1f]|(?<!Jr)(?<!Sr)(?<!\b\w)[.,;…]$", " ".join(words)):
        return False
    if text.lower() == text.upper():  # a script without capitals
        is_short = len(text) <= _MOST_CHARACTERS if is_unspaced_char(text[0]) else len(words) < 4
        return is_short and text[0].isalpha()
    inner = all(not word[0].islower() or len(word) <= _LONGEST_PARTICLE for word in words)
    ends = not words[0][0].islower() and not words[-1][0].islower()
    return inner and ends and words[0][0].isalpha()
