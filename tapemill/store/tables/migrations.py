"""Brings one part of a table from an older format version up to the current one, in memory.

Readers use the result and leave the files alone. A run stores it before it does anything else.
"""

from dataclasses import MISSING, fields

import pyarrow as pa

from tapemill.store.tables.table import ReadTable, Table


def add_columns(table: Table, rows: pa.Table, version: int, read: ReadTable) -> pa.Table:
    """Returns `rows`, stored in format `version`, with the columns that came later."""
    columns = {column.name: column for column in fields(table.row)}
    for name, added in sorted(table.added_columns.items(), key=lambda each: each[1].version):
        if added.version <= version:
            continue
        if added.backfill:
            values = added.backfill(rows, read)
        else:
            factory = columns[name].default_factory
            default = columns[name].default if factory is MISSING else factory()
            values = pa.repeat(pa.scalar(default, table.schema.field(name).type), len(rows))
        rows = rows.append_column(name, values)
    return rows.select(table.schema.names).cast(table.schema)


def add_table(table: Table, read: ReadTable) -> pa.Table:
    """Returns the rows of a table in a part that was written before the table existed."""
    return table.to_arrow(table.backfill(read) if table.backfill else ())
