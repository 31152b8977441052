"""What `--redact` asks for: runs of digits, and files of names and regular expressions."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import regex

from tapemill.configs.errors import UsageError
from tapemill.hashing import digest
from tapemill.text.readers.encoding import read_text
from tapemill.text.scripts import is_spoken

NONE = "none"  # ends the redaction that earlier runs asked for

_DIGITS = re.compile(r"digits\s*(?:[:=]\s*(.*))?", re.IGNORECASE)
_USUAL_DIGITS, _MOST_DIGITS = 4, 99
_MAX_BYTES, _MAX_PATTERNS, _MAX_CHARACTERS = 1_000_000, 10_000, 2000
_MOST_REPEATED = 1_000_000  # items, as compiling writes out each repeat, at 250 bytes an item
# A full stop counts only inside a word. Korean joins particles to a name, so it matches anywhere.
_SYNTAX = re.compile(r"[\\^$*+?\[\]{}|\uac00-\ud7af]|\w\w\.\w|\.[a-z\d]\w|^\.|\.\.|\([^)]*$")
_BULLET = re.compile(r"^(\d{1,4}[.)]|\*)\s+(?=[^\W\d])")
_ITEM = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\{\s*(?P<least>\d+)[\d\s,]*\}[+?]?|[+*?][+?]?|.")


@dataclass(frozen=True)
class Pattern:
    place: str  # its file and line. Messages never quote a pattern, which may be the secret itself
    text: str
    compiled: regex.Pattern[str] | None  # None for a name or a phrase


@dataclass(frozen=True, eq=False)
class Redaction:
    least_digits: int | None
    patterns: tuple[Pattern, ...]

    @functools.cached_property
    def names(self) -> list[str]:
        """What each rule is called in messages. That for digits comes first."""
        digits = [f"digits:{self.least_digits}"] if self.least_digits else []
        return digits + [each.place for each in self.patterns]

    @functools.cached_property
    def summary(self) -> str:
        """Stands for it in a row's `settings`, and gives no pattern away."""
        texts = sorted({each.text for each in self.patterns})
        parts = self.names[:1] if self.least_digits else []
        return ", ".join(parts + ([f"{len(texts)} patterns, {digest(texts)[:12]}"] * bool(texts)))


def names_file(rule: str) -> bool:
    return rule.lower() not in (NONE, "off") and not _DIGITS.fullmatch(rule)


def normalise_rule(rule: str) -> str:
    """Returns `none`, `digits:N` or a file's name. A ValueError says what is allowed."""
    if not (digits := _DIGITS.fullmatch(rule)):
        return rule if names_file(rule) else NONE
    count = str(_USUAL_DIGITS) if digits[1] is None else digits[1]
    if not re.fullmatch("[0-9]{1,2}", count) or not int(count):
        raise ValueError(f"it takes digits, digits:N with N from 1 to {_MOST_DIGITS}, or a file")
    return f"digits:{int(count)}"


def added(before: Iterable[str], rules: Iterable[str]) -> list[str]:
    """Returns the rules in force. Earlier ones stay, so that a slip brings no secret back."""
    found = list(before)
    for rule in rules:
        found = [] if rule == NONE else [*found, rule]
    return list(dict.fromkeys(found))


def load_redaction(rules: Iterable[str]) -> Redaction | None:
    rules = added((), rules)
    counts = [int(rule.partition(":")[2]) for rule in rules if not names_file(rule)]
    patterns = tuple(each for rule in filter(names_file, rules) for each in _read(Path(rule)))
    return Redaction(min(counts, default=None), patterns) if rules else None


def _read(file: Path) -> list[Pattern]:
    patterns = list(_patterns(file, read_text(file, _MAX_BYTES)))
    if not patterns:
        raise UsageError(
            f"{file} has no patterns, so it would redact nothing. Write a name or a regular "
            "expression on each line."
        )
    return patterns


def _patterns(file: Path, text: str) -> Iterator[Pattern]:
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line and not re.match(r"#(\s|$)", line)]
    if len(lines) > _MAX_PATTERNS:
        raise UsageError(f"{file} has over {_MAX_PATTERNS:,} patterns. Remove some.")
    repeated = 0
    for number, line in lines:
        place, typed = f"{file}, line {number}", unicodedata.normalize("NFC", spelled_alike(line))
        if len(line) > _MAX_CHARACTERS or re.search(r"\{[0-9]{5}", line):
            raise UsageError(
                f"{place}: the pattern is over {_MAX_CHARACTERS:,} characters long, or repeats "
                "something over 9,999 times. Shorten it."
            )
        if is_spoken(name := _BULLET.sub("", typed)) and not _SYNTAX.search(name):
            yield Pattern(place, name, None)
            continue
        if (repeated := repeated + _written_out(typed)) > _MOST_REPEATED:
            raise UsageError(
                f"{place}: the repeats up to here come to over {_MOST_REPEATED:,} characters, "
                "which would take too much memory. Use smaller counts, or none within another."
            )
        try:
            yield Pattern(place, typed, regex.compile(typed, regex.IGNORECASE | regex.FULLCASE))
        except (regex.error, RecursionError, ValueError) as error:
            raise UsageError(
                f"{place}: this is not a regular expression ({error}). Put a backslash before "
                "each of .*+?()[]{}|^$ that stands for itself."
            ) from error


def _written_out(pattern: str) -> int:
    """Returns a pattern's length with each repeat written out as often as it must match."""
    groups = [[0]]  # the lengths of the items in each open group
    for item in _ITEM.finditer(pattern):
        if item[0] == "(":
            groups.append([0])
        elif item[0] == ")" and len(groups) > 1:
            length = sum(groups.pop())
            groups[-1].append(length)
        elif item["least"] or item[0][0] == "+":
            groups[-1][-1] *= int(item["least"] or 1) + 1
        else:
            groups[-1].append(len(item[0]))
    return sum(map(sum, groups))


def spelled_alike(text: str) -> str:
    """Makes curly apostrophes and no-break spaces plain, in patterns and in text alike."""
    return text.translate({0x2019: "'", 0xA0: " ", 0x202F: " "})
