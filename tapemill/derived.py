"""The derived tables. To add one, write its module and list it here."""

import pkgutil

from tapemill.store.tables.rows import PassageRow
from tapemill.store.tables.table import DerivedTable

PASSAGES = DerivedTable(
    "passages",
    PassageRow,
    since=4,
    # By name, so that the commands that only read tables import no model.
    load=lambda settings: pkgutil.resolve_name("tapemill.stages.passages:load")(settings),
    recipe=lambda settings: settings.passages.model if settings.passages.enabled else None,
)

DERIVED: list[DerivedTable] = [PASSAGES]
