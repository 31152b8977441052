"""What describes a table: its name, its row class, and the format version that brought it."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, get_type_hints

import pyarrow as pa

from tapemill.configs.settings import Settings

if TYPE_CHECKING:
    from tapemill.store.tables.rows import Transcript

ReadTable = Callable[[str], pa.Table]  # returns the same part of another table, by its name


@dataclass(frozen=True)
class Added:
    """Marks a column that a later format version brought: `Annotated[int, pa.int32(), Added(2)]`.

    Older rows get the field's default, or the values that `backfill` computes from those rows and
    from the other tables.
    """

    version: int
    backfill: Callable[[pa.Table, ReadTable], pa.Array] | None = None


@dataclass(frozen=True)
class Table:
    """The fields of the dataclass `row` are the columns, each annotated with its Arrow type.

    In a folder from before the version `since`, the table is empty, or holds the rows that
    `backfill` derives from the other tables.
    """

    name: str
    row: type[Any]
    since: int = 1
    backfill: Callable[[ReadTable], Iterable[object]] | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, marks[0]) for name, marks in self._annotations.items()])

    @cached_property
    def added_columns(self) -> Mapping[str, Added]:
        return {name: marks[1] for name, marks in self._annotations.items() if len(marks) > 1}

    @property
    def version(self) -> int:
        """The latest format version that changed this table."""
        return max([self.since, *(added.version for added in self.added_columns.values())])

    @property
    def by_recording(self) -> bool:
        """Whether each row belongs to a recording, by its `path` and `result_key`."""
        return "path" in self.schema.names

    def to_arrow(self, rows: Iterable[object]) -> pa.Table:
        listed = list(rows)
        columns = {name: list(map(attrgetter(name), listed)) for name in self.schema.names}
        return pa.table(columns, self.schema)

    def from_arrow(self, rows: pa.Table) -> list[Any]:
        """Fills the rows a column at a time, which is several times as fast as `__init__`."""
        found = [object.__new__(self.row) for _ in range(len(rows))]
        for name in self.schema.names:
            deque(map(object.__setattr__, found, repeat(name), _values(rows[name])), maxlen=0)
        return found

    @cached_property
    def _annotations(self) -> Mapping[str, tuple[Any, ...]]:
        hints = get_type_hints(self.row, include_extras=True)
        return {column.name: hints[column.name].__metadata__ for column in fields(self.row)}


Derive = Callable[[Sequence["Transcript"]], Iterable[object]]


@dataclass(frozen=True, kw_only=True)
class DerivedTable(Table):
    """A table that is made from recordings' stored rows, which are redacted already.

    It needs no audio and no cache. A commit that changes a recording drops its rows here, and
    `store/deriving.py` makes them anew.
    """

    # Returns the function that makes rows. It raises a TapemillError if its model cannot be had.
    load: Callable[[Settings], Derive]
    # Names all else that the rows depend on, or is None if the table is not wanted. When it
    # changes, the table is made anew.
    recipe: Callable[[Settings], str | None]


def _values(column: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if convert := {pa.ListType: tuple, pa.MapType: dict}.get(type(column.type)):
        return [cell if cell is None else convert(cell) for cell in values]
    return values
