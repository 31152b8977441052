"""Formats counts, durations, names and tables for people to read."""

import io
from collections.abc import Iterable, Mapping, Sequence


def pluralise(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count} {noun if count == 1 else plural or f'{noun}s'}"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def escape_controls(text: str) -> str:
    """Spells out control characters, which a file's name may hold and a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_counts(counts: Mapping[str, int]) -> str:
    """Returns text such as `3 ok, 1 failed`, without the counts that are zero."""
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def format_table(rows: Iterable[Sequence[object]], alignment: str) -> str:
    """Returns plain lines in columns. `alignment` has a `<` or a `>` for each column."""
    from rich.console import Console
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for side in alignment:
        table.add_column(justify="left" if side == "<" else "right")
    for row in rows:
        table.add_row(*map(str, row))
    text = io.StringIO()
    Console(file=text, width=1000, markup=False, emoji=False, color_system=None).print(table)
    return text.getvalue().rstrip("\n")
