"""Reads replacement rules as people type them, or as spreadsheets save them."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.configs.rules import ReplacementRules, make_rules
from tapemill.configs.sheets import csv_rows, plain_name, refuse_workbook
from tapemill.configs.text import decode_text, read_bytes

_MAX_BYTES = 10_000_000
_HEADER_ROWS = 20  # a title and notes may come before the header

_ARROW = r"[-=\u2013\u2014]{1,2}>|[→⇒⟶➔➜]"
_OPERATORS = [
    re.compile(operator) for operator in (_ARROW, r"\s=\s", "=")
]  # the first that a line has
_TYPED = "->"  # stands for any arrow, and for =
_SEPARATORS = {  # of two that are on as many lines, the earlier is taken
    _TYPED: rf"{_ARROW}|\s=(\s|$)",
    "\t": "\t",
    "=": "=",
    ";": ";",
    ",": ",",
    "|": r"\|",
    "\uff0c": "\uff0c",
}
_QUOTED = r'"(?:[^"\n]|"")*"|“[^”\n]*”'
# A comment, Excel's note of its separator, or the lines that Markdown draws.
_IGNORED_LINE = r'(?m)^[^\S\n]*(#(?!\d)|"# ).*|\A"?sep=."?$|^\|[-|: ]+$|^```\w*$'
_COMMENT = r"\s#\s+\S.*|(\s\s|\t)#\S.*"  # not the # of `C#`, `#1` or `-> #`

_WRONG_HEADER = re.compile(
    "(wrong|incorrect|misheard|heard|error|mistake|typo|misspelling|from|find|search|old|original"
    "|source|before|pattern|replace|falsch|suchen|faux|erreur|incorrecto|errado|错误|錯誤|誤)"
    "(words?|text|term|phrase|spelling|as|for|what)?|word|term|phrase"
)
_RIGHT_HEADER = re.compile(
    "(right|correct|corrected|correction|fix|to|replace|replacement|with|new|target|after|shouldbe"
    "|richtig|ersetzen|juste|correcto|correto|certo|正确|正確|正)"
    "(words?|text|term|phrase|spelling|with|by)?"
)

_RuleRow = tuple[str, list[str]]  # a place such as "line 7", and the cells there


def read_rules(path: Path) -> ReplacementRules:
    return _parse(path, read_bytes(path, _MAX_BYTES))


@functools.lru_cache(maxsize=2)  # a run builds its settings several times
def _parse(path: Path, data: bytes) -> ReplacementRules:
    refuse_workbook(path, data)
    text = re.sub(_IGNORED_LINE, "", decode_text(path, data))
    if re.match(r'\s*(\{|\[\s*[\[{])\s*"', text):
        raise UsageError(f"{path} is JSON. Write a line of wrong -> right for each rule.")
    try:
        separator = _separator(text)
        typed = separator in (_TYPED, "=")
        rows = _typed_rows(text) if typed else csv_rows(path, text, separator)
        return make_rules(_entries(list(rows), _TYPED if typed else separator))
    except ValueError as error:
        raise UsageError(f"{path}, {error}.") from error


def _separator(text: str) -> str:
    """One for the whole file, or a line that lacks its arrow would be cut at a comma."""
    lines = re.sub(_QUOTED, "q", text).split("\n")
    lines_with = {
        separator: [number for number, line in enumerate(lines, 1) if search(line)]
        for separator, pattern in _SEPARATORS.items()
        for search in [re.compile(pattern).search]
    }
    if lines_with[_TYPED]:
        lines_with["="] = sorted({*lines_with["="], *lines_with[_TYPED]})
    best = max(lines_with, key=lambda separator: len(lines_with[separator]))
    if best == "=" and not lines_with[_TYPED]:
        for separator in ",;":
            if lines_with[separator] == lines_with["="]:
                raise ValueError(
                    f"line {lines_with[separator][0]}: either = or {separator} could part the two "
                    "sides. Write wrong -> right"
                )
    return best


def _typed_rows(text: str) -> Iterator[_RuleRow]:
    for number, line in enumerate(text.split("\n"), 1):
        # Signs inside quotation marks are text.
        masked = re.sub(_QUOTED, lambda quoted: "q" * len(quoted[0]), line.rstrip())
        masked = re.sub(_COMMENT, "", masked)
        operators = next(
            filter(None, (list(operator.finditer(masked)) for operator in _OPERATORS)), []
        )
        if len(operators) > 1:
            raise ValueError(
                f"line {number}: it has {operators[1][0].strip()} twice. "
                "Write one rule on a line, and put a side that holds the sign in double quotes"
            )
        cuts = [0, *(operators[0].span() if operators else ()), len(masked)]
        sides = (line[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        yield f"line {number}", [_unquoted(side) for side in sides]


def _unquoted(side: str) -> str:
    if re.fullmatch(_QUOTED, side):
        return side[1:-1].replace('""', '"')
    return side


def _entries(rows: Sequence[_RuleRow], separator: str) -> Iterator[tuple[str, str, str]]:
    shown = {_TYPED: " -> ", "\t": "<tab>"}.get(separator, separator)
    start, columns = _header(rows)
    if separator == _TYPED and not any(any(cells) for _, cells in rows[start:]):
        start, columns = 0, None  # alone in its file, old -> new is meant as a rule
    header = rows[start - 1][1] if start else []
    if not header and separator != _TYPED:
        _refuse_title(rows, shown)
    # Spreadsheets save the empty columns before a table, too.
    filled = (next(i for i, cell in enumerate(cells) if cell) for _, cells in rows if any(cells))
    margin = min(filled, default=0) if any(any(cells[2:]) for _, cells in rows) else 0
    wrong, right = columns or (margin, margin + 1)
    for place, cells in rows[start:]:
        if not any(cells) or cells == header:
            continue
        if len(cells) <= max(wrong, right):
            raise ValueError(
                f"{place}: {next(filter(None, cells))!r:.80} has no replacement. Write "
                f"wrong{shown}right, end the line after the {shown.strip()} to delete the words, "
                "or start it with # if it is a comment"
            )
        if any(cells[len(header) or right + 1 :]):
            raise ValueError(
                f"{place}: it has more cells than {'the header' if header else 'two'}. Put a side "
                f"that holds {shown} in double quotes, or name the columns: wrong{shown}right"
                f"{shown}note"
            )
        yield place, cells[wrong], cells[right]


def _refuse_title(rows: Sequence[_RuleRow], shown: str) -> None:
    """A spreadsheet pads a title with empty cells, which makes it look like a deletion."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    if re.match(r"0*1{1,3}0+2", "".join(str(min(count, 2)) for count in filled[:_HEADER_ROWS])):
        place, cells = rows[filled.index(1)]
        raise ValueError(
            f"{place}: {max(cells)!r:.80} could be a title, or words to delete. "
            f"Put the header wrong{shown}right above the first rule"
        )


def _header(rows: Sequence[_RuleRow]) -> tuple[int, tuple[int, int] | None]:
    """How many rows come before the rules, and the columns of the two sides if they are named."""
    for number, (_, cells) in enumerate(rows[:_HEADER_ROWS]):
        names = [plain_name(cell) for cell in cells]
        for wrong in (i for i, name in enumerate(names) if _WRONG_HEADER.fullmatch(name)):
            for right in (i for i, name in enumerate(names) if _RIGHT_HEADER.fullmatch(name)):
                if wrong != right:
                    return number + 1, (wrong, right)
        following = rows[number + 1][1] if number + 1 < len(rows) else []
        if sum(map(bool, cells)) > 1 and any(following):
            break  # the rules have begun; a title is one cell, or has a blank row after it
    return 0, None
