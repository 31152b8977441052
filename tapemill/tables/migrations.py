"""Brings the rows of an older format up to the current one.

A reader upgrades in memory. A run rewrites the older parts before it does anything else.
"""

from collections.abc import Callable

import pyarrow as pa

from tapemill.tables import schemas

# STEPS[n] takes a table's name and its rows in format n, and gives them in format n + 1.
STEPS: dict[int, Callable[[str, pa.Table], pa.Table]] = {}


def upgrade(table: str, rows: pa.Table, version: int) -> pa.Table:
    for older in range(version, schemas.FORMAT_VERSION):
        rows = STEPS[older](table, rows)
    schema = schemas.SCHEMAS[table]
    return rows.select(schema.names).cast(schema)
