"""The derived tables. To add one, write its module and list it here."""

from tapemill.store.tables.table import DerivedTable

DERIVED: list[DerivedTable] = []
