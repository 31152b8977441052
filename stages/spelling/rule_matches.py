"""Finds where replacement rules apply in a text, and what to write there."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import regex

from tapemill.text.readers.rules import Phrase, ReplacementRules
from tapemill.text.scripts import APOSTROPHES, UNSPACED, atoms, is_spoken

_NEW_SENTENCE = regex.compile(r"(?r)(?:\A|[.?!…:\u3002\uff1f\uff01“\"¿¡])[^\p{L}\p{N}]*\Z")
_OPEN_QUOTE = regex.compile(r"(?r)(?<!\w)['\u2018]\w[^'\u2018\u2019]*\Z")
_SPACED = regex.compile(rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]{{2}}", regex.V1)
_LOWER_WORD = regex.compile(r"([\s\p{Ps}\p{Pi}\"¿¡]*)(\p{Ll})(?!\S*\p{Lu})")
_LOOK_BACK = 200  # characters


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str
    rule: Phrase = ()


@dataclass(slots=True)
class _TrieNode:
    children: dict[str, "_TrieNode"] = field(default_factory=dict)
    right: str | None = None  # the replacement, if a rule ends here


def find_edits(text: str, rules: ReplacementRules, openings: Collection[int] = ()) -> list[Edit]:
    """Returns the edits that the rules make to `text`, sorted and without overlaps.

    Of two overlapping matches the longer wins, or else the earlier. `openings` are offsets at which
    a capital letter counts as the start of a sentence.
    """
    found = list(atoms(text))
    matches = sorted(_matches([form for _, _, form in found], _trie(rules)), key=_longest_first)
    taken, edits = bytearray(len(found)), []
    for first, last, right in matches:
        if not any(taken[first:last]):
            taken[first:last] = b"\1" * (last - first)
            start, end = found[first][0], found[last - 1][1]
            if text[start].isupper() and (start in openings or begins_sentence(text, start)):
                right = capitalised(right)
            rule = tuple(form for _, _, form in found[first:last])
            edits.append((Edit(start, end, right, rule), last))
    fitted = []
    for edit, last in sorted(edits, key=lambda each: each[1]):
        touching = last < len(found) and found[last][0] == edit.end and not taken[last]
        fitted.append(
            _add_spaces(text, _fit_ending(text, edit, found[last][2]) if touching else edit)
        )
    return fitted


def begins_sentence(text: str, place: int) -> bool:
    return bool(_NEW_SENTENCE.search(text[max(place - _LOOK_BACK, 0) : place]))


def capitalised(text: str) -> str:
    """Capitalises the first word, unless it already has a capital anywhere, as iPhone does."""
    found = _LOWER_WORD.match(text)
    return f"{found[1]}{found[2].title()}{text[found.end() :]}" if found else text


@functools.lru_cache(maxsize=8)
def _trie(rules: ReplacementRules) -> _TrieNode:
    root = _TrieNode()
    for phrase, right in rules.pairs:
        node = root
        for form in phrase:
            node = node.children.setdefault(form, _TrieNode())
        node.right = right
    return root


def _matches(forms: Sequence[str], root: _TrieNode) -> Iterator[tuple[int, int, str]]:
    for first in range(len(forms)):
        node, last = root, first
        while last < len(forms) and forms[last] in node.children:
            node, last = node.children[forms[last]], last + 1
            if node.right is not None:
                yield first, last, node.right


def _longest_first(match: tuple[int, int, str]) -> tuple[int, int]:
    return match[0] - match[1], match[0]


def _fit_ending(text: str, edit: Edit, following: str) -> Edit:
    """Adapts a possessive or a full stop after the match to the new words."""
    right, end = edit.text, edit.end
    possessive = right[-2:-1] in tuple(APOSTROPHES) and right.endswith("s")
    if following == "'s" and (possessive or not is_spoken(right)):
        end += 2
    elif following == "." and right.endswith(".") and not text.startswith("..", end):
        end += 1
    elif following == "'" and text[end - 1] == "s":
        quoted = _OPEN_QUOTE.search(text[max(edit.start - _LOOK_BACK, 0) : end])
        if not quoted and (possessive or not right.endswith("s")):  # as in James' boat
            right, end = right if possessive or not right else f"{right}{text[end]}s", end + 1
    return replace(edit, end=end, text=right)


def _add_spaces(text: str, edit: Edit) -> Edit:
    """Adds a space where the new text would run into a neighbouring letter or digit.

    That happens when letters replace a word in a script written without spaces.
    """
    right = edit.text
    if right and _SPACED.fullmatch(text[edit.start - 1 : edit.start] + right[0]):
        right = f" {right}"
    if right and _SPACED.fullmatch(right[-1] + text[edit.end : edit.end + 1]):
        right = right if text[edit.end - 1] in APOSTROPHES else f"{right} "
    return replace(edit, text=right)
