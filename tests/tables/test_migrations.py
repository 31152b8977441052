import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tapemill.tables import migrations, parts, schemas
from tapemill.tables.folder import OutputFolder
from tests.support import table


def test_the_schemas_are_those_of_their_format_version():
    """If this fails, raise FORMAT_VERSION and add a step to the migrations."""
    columns = {
        name: [(field.name, str(field.type)) for field in schema]
        for name, schema in schemas.SCHEMAS.items()
    }
    assert (schemas.FORMAT_VERSION, xxhash.xxh3_64_hexdigest(repr(columns).encode())) == (
        1,
        "4ebd638278413469",
    )


def test_a_later_release_reads_this_format_and_rewrites_it_on_opening(done, monkeypatch):
    before, file = table(done / "out", "words"), parts.locate(done / "out", "words", 0)
    monkeypatch.setattr(schemas, "FORMAT_VERSION", 2)
    for name, schema in schemas.SCHEMAS.items():
        later = schema.append(pa.field("added", pa.int8())).with_metadata(
            {schemas.VERSION_KEY: "2"}
        )
        monkeypatch.setitem(schemas.SCHEMAS, name, later)
    monkeypatch.setitem(
        migrations.STEPS, 1, lambda _, rows: rows.append_column("added", pa.repeat(7, len(rows)))
    )
    assert set(parts.rows(done / "out", "words", ["added"])) == {(7,)}
    assert table(done / "out", "words") == before
    with OutputFolder(done / "out") as folder:
        assert (len(folder.entries()), parts.outdated(done / "out")) == (6, [])
    assert table(done / "out", "words") == [row | {"added": 7} for row in before]
    assert pq.read_metadata(file).metadata[schemas.VERSION_KEY] == b"2"
