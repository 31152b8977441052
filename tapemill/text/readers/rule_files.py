"""Reads replacement rules as people type them, or as spreadsheets save them."""

import functools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError
from tapemill.text.readers.encoding import decode_text, read_bytes
from tapemill.text.readers.rules import ReplacementRules, make_rules
from tapemill.text.readers.sheets import csv_rows, normalise_column, refuse_workbook

log = logging.getLogger(__name__)

_MAX_BYTES = 10_000_000
_HEADER_ROWS = 20  # a title and notes may come before the header

_ARROW = r"[-=\u2013\u2014]{1,2}>|[→⇒⟶➔➜]"
_OPERATORS = [re.compile(operator) for operator in (_ARROW, r"\s=\s", "=")]  # in order of priority
_TYPED = "->"  # stands for any arrow, and for =
_SEPARATORS = {  # a tie goes to the earlier one
    _TYPED: rf"{_ARROW}|\s=(\s|$)",
    "\t": "\t",
    "=": "=",
    ";": ";",
    ",": ",",
    "|": r"\|",
    "\uff0c": "\uff0c",
}
_QUOTED = r'"(?:[^"\n]|"")*"|“[^”\n]*”'
# A comment, Excel's `sep=` line, or a Markdown table rule or code fence.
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
        raise UsageError(f"{path} is JSON. Write one rule per line: wrong -> right.")
    try:
        separator = _separator(text)
        typed = separator in (_TYPED, "=")
        rows = _typed_rows(text) if typed else csv_rows(path, text, separator)
        return make_rules(_entries(path, list(rows), _TYPED if typed else separator, text))
    except ValueError as error:
        raise UsageError(f"{path}, {error}.") from error


def _separator(text: str) -> str:
    """Returns the separator that the most lines contain.

    The whole file uses one separator. Otherwise a line that lacks its arrow would be cut at a
    comma.
    """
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
                    f"line {lines_with[separator][0]}: either = or {separator} could be the "
                    "separator. Write wrong -> right"
                )
    return best


def _typed_rows(text: str) -> Iterator[_RuleRow]:
    """Splits each line at its arrow or equals sign."""
    for number, line in enumerate(text.split("\n"), 1):
        # An arrow inside quotation marks is text.
        masked = re.sub(_QUOTED, lambda quoted: "q" * len(quoted[0]), line.rstrip())
        masked = re.sub(_COMMENT, "", masked)
        operators = next(
            filter(None, (list(operator.finditer(masked)) for operator in _OPERATORS)), []
        )
        if len(operators) > 1:
            raise ValueError(
                f"line {number}: it has {operators[1][0].strip()} twice. "
                "Write one rule on a line, and put text that contains it in double quotes"
            )
        cuts = [0, *(operators[0].span() if operators else ()), len(masked)]
        sides = (line[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        yield f"line {number}", [_unquoted(side) for side in sides]


def _unquoted(side: str) -> str:
    if re.fullmatch(_QUOTED, side):
        return side[1:-1].replace('""', '"')
    return side


def _entries(
    path: Path, rows: Sequence[_RuleRow], separator: str, text: str
) -> Iterator[tuple[str, str, str]]:
    """Yields each rule's place, wrong text and right text."""
    shown = {_TYPED: " -> ", "\t": "<tab>"}.get(separator, separator)
    start, columns = _header(rows)
    if start and separator == _TYPED:
        follows_rule = any(len(cells) > 1 for _, cells in rows[: start - 1])
        alone = not any(any(cells) for _, cells in rows[start:])
        if follows_rule or alone or re.search(_QUOTED, text.split("\n")[start - 1]):
            start, columns = 0, None
    header = rows[start - 1][1] if start else []
    _warn_of_header(path, rows[:start], shown)
    if not header and separator != _TYPED:
        _refuse_title(rows, shown)
    # Spreadsheets also save any empty columns to the left of the table.
    filled = (next(i for i, cell in enumerate(cells) if cell) for _, cells in rows if any(cells))
    margin = min(filled, default=0) if any(any(cells[2:]) for _, cells in rows) else 0
    wrong, right = columns or (margin, margin + 1)
    for place, cells in rows[start:]:
        if not any(cells) or cells == header:
            continue
        if len(cells) <= max(wrong, right):
            raise ValueError(
                f"{place}: {next(filter(None, cells))!r:.80} has no replacement. Write "
                f"wrong{shown}right. To delete the words, end the line after the {shown.strip()}. "
                "To make it a comment, start it with #"
            )
        if any(cells[len(header) or right + 1 :]):
            raise ValueError(
                f"{place}: it has more than {len(header) or 2} cells. Put text that contains "
                f"{shown} in double quotes, or name the columns: wrong{shown}right{shown}note"
            )
        yield place, cells[wrong], cells[right]


def _warn_of_header(path: Path, skipped: Sequence[_RuleRow], shown: str) -> None:
    """Names the skipped rows that may be rules. A spreadsheet's header alone is not in doubt."""
    is_typed = shown.strip() == _TYPED
    rows = skipped if is_typed else skipped[:-1]
    for place, cells in (row for row in rows if len(row[1]) > 1 and any(row[1])):
        way_out = "put a side in double quotes" if is_typed else "move it below the header"
        log.warning(
            "%s, %s: %.80r is taken for a heading. If it is a rule, %s.",
            path,
            place,
            shown.join(cells),
            way_out,
        )


def _refuse_title(rows: Sequence[_RuleRow], shown: str) -> None:
    """Raises a ValueError if the first rows may be a title.

    A spreadsheet pads a title with empty cells, which makes it look like a rule that deletes words.
    """
    filled = [sum(map(bool, cells)) for _, cells in rows]
    if re.match(r"0*1{1,3}0+2", "".join(str(min(count, 2)) for count in filled[:_HEADER_ROWS])):
        place, cells = rows[filled.index(1)]
        raise ValueError(
            f"{place}: {max(cells)!r:.80} could be a title, or words to delete. "
            f"Put the header wrong{shown}right above the first rule"
        )


def _header(rows: Sequence[_RuleRow]) -> tuple[int, tuple[int, int] | None]:
    """Returns how many rows precede the rules, and the wrong and right columns if named."""
    for number, (_, cells) in enumerate(rows[:_HEADER_ROWS]):
        names = [normalise_column(cell) for cell in cells]
        for wrong in (i for i, name in enumerate(names) if _WRONG_HEADER.fullmatch(name)):
            for right in (i for i, name in enumerate(names) if _RIGHT_HEADER.fullmatch(name)):
                if wrong != right:
                    return number + 1, (wrong, right)
        following = rows[number + 1][1] if number + 1 < len(rows) else []
        if sum(map(bool, cells)) > 1 and any(following):
            break  # the rules have begun; a title is one cell, or has a blank row after it
    return 0, None
