"""Finds the words to redact in a sequence of segments, and puts a marker in their place."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from tapemill.configs.errors import RunError
from tapemill.text.readers.patterns import Redaction, spelled_alike
from tapemill.text.redaction.digits import find_digit_runs
from tapemill.text.redaction.names import find_names
from tapemill.text.words import is_unspaced, split_text
from tapemill.types import Span

MARKER = "[REDACTED]"

_SECONDS, _CHARACTERS_A_SECOND = 2, 100_000  # that a pattern may take: at least, and on top
_BEFORE = regex.compile(r"\s*[\"'(¿¡“«「]*")
_AFTER = regex.compile(r"[\"').,;:!?…”»」。、\uff0c\uff1f\uff01]*\Z")


@dataclass(frozen=True)
class Kept:
    """A word that remains, or a marker for several."""

    text: str  # with the space before it, if any
    first: int  # the indices of the words that it stands for
    last: int

    @property
    def is_marker(self) -> bool:
        return MARKER in self.text


def redact_words(
    segments: Sequence[Sequence[str]], languages: Sequence[str], redaction: Redaction
) -> list[list[Kept]]:
    """Returns the words of each segment. A secret may run on from one segment into the next."""
    hidden = {index for _, found in find_words(segments, languages, redaction) for index in found}
    firsts = itertools.accumulate(map(len, segments), initial=0)
    return [
        list(_with_markers(segment, [first + index in hidden for index in range(len(segment))]))
        for segment, first in zip(segments, firsts, strict=False)
    ]


def find_words(
    segments: Sequence[Sequence[str]], languages: Sequence[str], redaction: Redaction
) -> Iterator[tuple[str, range]]:
    """Yields the rule of each match, and the indices of its words among those of all segments."""
    words = [
        word if number or word[:1].isspace() or is_unspaced(word) else f" {word}"
        for segment in segments
        for number, word in enumerate(segment)
    ]
    ends = list(itertools.accumulate(map(len, words)))
    for rule, (start, end) in find_matches("".join(words), languages, redaction):
        yield rule, range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1)


def redact_texts(texts: Sequence[str], language: str, redaction: Redaction) -> list[str]:
    """Redacts texts that follow one another."""
    found = redact_words([split_text(text) for text in texts], [language], redaction)
    return ["".join(word.text for word in words) for words in found]


def find_matches(
    text: str, languages: Sequence[str], redaction: Redaction
) -> Iterator[tuple[str, Span]]:
    """Yields each match with the name of its rule, which is one of `redaction.names`."""
    text = spelled_alike(text)
    if redaction.least_digits:
        runs = (find_digit_runs(text, each, redaction.least_digits) for each in set(languages))
        yield from ((redaction.names[0], span) for span in sorted(set().union(*runs)))
    limit = _SECONDS + len(text) / _CHARACTERS_A_SECOND
    yield from sorted({e for own in set(languages) for e in find_names(text, own, redaction)})
    for pattern in redaction.patterns:
        if pattern.compiled is None:
            continue
        try:
            matches = list(pattern.compiled.finditer(text, timeout=limit))
        except TimeoutError:
            raise RunError(
                f"{pattern.place}: the pattern took over {limit:.0f} s on one transcript, so the "
                "run stopped without storing it. Avoid a repeat within a repeat, such as (a+)+."
            ) from None
        for match in matches:
            if found := match[0].strip():
                start = match.start() + match[0].index(found)
                yield pattern.place, (start, start + len(found))


def _with_markers(words: Sequence[str], hidden: Sequence[bool]) -> Iterator[Kept]:
    for is_hidden, run in itertools.groupby(range(len(words)), hidden.__getitem__):
        indices = list(run)
        if is_hidden:
            before, after = _BEFORE.match(words[indices[0]]), _AFTER.search(words[indices[-1]])
            yield Kept(f"{before[0]}{MARKER}{after[0]}", indices[0], indices[-1])
        else:
            yield from (Kept(words[index], index, index) for index in indices)
