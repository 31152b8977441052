"""A derived table with each segment's text in capitals."""

from dataclasses import dataclass
from typing import Annotated

import pyarrow as pa

from tapemill.store.tables.table import DerivedTable


@dataclass(frozen=True)
class ShoutRow:
    path: Annotated[str, pa.string()]
    result_key: Annotated[str, pa.string()]
    text: Annotated[str, pa.string()]


def shout(transcripts):
    segments = (row for each in transcripts for row in each.segments)
    return [ShoutRow(row.path, row.result_key, row.text.upper()) for row in segments]


SHOUTS = DerivedTable("shouts", ShoutRow, load=lambda _: shout, recipe=lambda _: "1")
