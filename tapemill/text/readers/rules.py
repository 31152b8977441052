"""Replacement rules: what the model writes, and what to write instead."""

import functools
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import xxhash

from tapemill.text.scripts import atoms, is_spoken

_MAX_RULES = 100_000
_MAX_CHARACTERS = 200  # on each side of a rule

Phrase = tuple[str, ...]  # the normalised text of each of its `atoms`


@dataclass(frozen=True)
class ReplacementRules:
    """A set of rules. Equality and hashing use only the digest, as they run for every recording."""

    digest: str = ""
    pairs: tuple[tuple[Phrase, str], ...] = field(default=(), compare=False, repr=False)
    written: Mapping[Phrase, str] = field(
        default_factory=dict, compare=False, repr=False
    )  # as typed

    @property
    def summary(self) -> str | None:
        """Returns the count and digest, which stand for the rules in each row's `settings`."""
        return f"{len(self.pairs)} rules, {self.digest}" if self.pairs else None


def make_rules(entries: Iterable[tuple[str, str, str]]) -> ReplacementRules:
    """Builds rules from (place, wrong text, right text) entries.

    The result does not depend on their order, on duplicates or on the case of the wrong text. The
    message of a ValueError starts with the entry's place.
    """
    rules: dict[Phrase, tuple[str, str]] = {}
    written: dict[Phrase, str] = {}
    for place, *sides in entries:
        wrong, right = map(_normalise, sides)
        if max(len(wrong), len(right)) > _MAX_CHARACTERS:
            raise ValueError(
                f"{place}: a side is over {_MAX_CHARACTERS} characters. Split the rule"
            )
        if not is_spoken(wrong):
            raise ValueError(
                f"{place}: the text to replace, {wrong!r}, has no letter or digit. "
                "Put the model's wrong words on the left"
            )
        phrase = tuple(form for _, _, form in atoms(wrong))
        first, earlier = rules.setdefault(phrase, (place, right))
        written.setdefault(phrase, wrong)
        if earlier != right:
            raise ValueError(
                f"{place}: {wrong!r} becomes {right!r}, but {first} makes it {earlier!r}, "
                "and matching ignores case. Keep one of the two"
            )
        if len(rules) > _MAX_RULES:
            raise ValueError(f"{place}: there are over {_MAX_RULES:,} rules. Remove some")
    pairs = tuple(sorted((phrase, right) for phrase, (_, right) in rules.items()))
    text = "\n".join(f"{' '.join(phrase)}\t{right}" for phrase, right in pairs)
    return (
        ReplacementRules(xxhash.xxh3_128_hexdigest(text.encode()), pairs, written)
        if pairs
        else ReplacementRules()
    )


@functools.lru_cache(maxsize=8)
def with_fixed_points(rules: ReplacementRules) -> ReplacementRules:
    """Adds rules that leave each rule's own result alone, for text that may have had the rules.

    Otherwise `Acme -> Acme Corp` would make "Acme Corp Corp" of a file that was corrected by hand.
    """
    pairs = dict(rules.pairs)
    for wrong, right in rules.pairs:
        phrase = tuple(form for _, _, form in atoms(right))
        if any(phrase[at : at + len(wrong)] == wrong for at in range(len(phrase))):
            pairs.setdefault(phrase, right)
    return ReplacementRules(f"{rules.digest}+", tuple(pairs.items()), rules.written)


def as_rules(value: Any) -> ReplacementRules:
    """Builds rules from a mapping or a list of pairs."""
    if isinstance(value, ReplacementRules):
        return value
    pairs = list(value.items()) if isinstance(value, Mapping) else value or []
    if not isinstance(pairs, list | tuple):
        raise ValueError("it takes a file, a table of wrong = right, or a list of pairs")
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, list | tuple) or [isinstance(s, str) for s in pair] != [True] * 2:
            raise ValueError(
                f"rule {number} is {pair!r:.80}, not two texts. "
                'Put both sides in quotes, as in [["dr. who", "Doctor Who"]]'
            )
    return make_rules((f"rule {number}", a, b) for number, (a, b) in enumerate(pairs, 1))


def _normalise(text: str) -> str:
    """Collapses whitespace, drops the invisible characters of pasted text, and applies NFC."""
    text = " ".join(text.split())
    if not text.isprintable():
        text = "".join(
            char
            for char in text
            if char in "\u200c\u200d" or unicodedata.category(char) not in ("Cc", "Cf", "Cs")
        )
    return unicodedata.normalize("NFC", text.strip())
