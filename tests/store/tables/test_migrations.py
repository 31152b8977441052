"""The first release's folder, as a made-up later release with a new table and columns sees it."""

import contextlib
import itertools
import json
import os
import shutil
import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xxhash
from typer.testing import CliRunner

from tapemill.cli.app import app
from tapemill.configs.errors import RunError
from tapemill.store.tables import parts
from tapemill.store.tables.folder import OutputFolder
from tapemill.store.tables.rows import WordRow
from tapemill.store.tables.schemas import TABLES, find_table, format_version
from tapemill.store.tables.table import Added, Table
from tests.support import full, table

RELEASED = Path(__file__).parents[2] / "released" / "format-1"


@dataclass(frozen=True, kw_only=True)
class LaterWordRow(WordRow):
    checked: Annotated[bool, pa.bool_(), Added(5)] = False
    letters: Annotated[int, pa.int32(), Added(5, lambda rows, _: pc.utf8_length(rows["term"]))]


@dataclass(frozen=True)
class SpeakerRow:
    path: Annotated[str, pa.string()]
    result_key: Annotated[str, pa.string()]
    speaker: Annotated[str, pa.string()]


def speakers_of(read):
    segments = read("segments").select(["path", "result_key", "speaker"]).drop_null()
    return dict.fromkeys(SpeakerRow(**row) for row in segments.to_pylist())


@pytest.fixture
def out(tmp_path):
    """A folder in format 1, while the program is at format 5."""
    released = list(TABLES)
    TABLES[TABLES.index(find_table("words"))] = replace(find_table("words"), row=LaterWordRow)
    TABLES.append(Table("speakers", SpeakerRow, since=5, backfill=speakers_of))
    yield shutil.copytree(RELEASED, tmp_path / "out")
    TABLES[:] = released


def mean_probability(path):
    own = [word["probability"] for word in table(RELEASED, "words") if word["path"] == path]
    return statistics.fmean(own) if own else None


def assert_migrated(out):
    assert table(out, "words") == [
        row | {"checked": False, "letters": len(row["term"])} for row in table(RELEASED, "words")
    ]
    assert [(row["path"], row["speaker"]) for row in table(out, "speakers")] == [
        ("orchard/apples.flac", "Farmer")
    ]
    assert table(out, "segments") == [
        row | {"model": "tiny"} for row in table(RELEASED, "segments")
    ]
    assert table(out, "regions") == table(RELEASED, "regions")
    unknown = dict.fromkeys(["ended_at", "outcome", "model", "audio_seconds", "compile_seconds"])
    assert table(out, "runs") == [row | unknown for row in table(RELEASED, "runs")]
    assert table(out, "recordings") == [
        row | {"confidence": pytest.approx(mean_probability(row["path"]))}
        for row in table(RELEASED, "recordings")
    ]
    assert {parts.stored_version(out, each.name, 0) for each in TABLES} == {5}


def test_the_schemas_are_those_of_their_format_version():
    """If this fails, give the new table its `since`, or mark the new column as `Added`."""
    names = ("segments", "words", "regions", "turns", "runs", "recordings")
    assert {each.name for each in TABLES} == set(names)
    columns = {
        name: [(field.name, str(field.type)) for field in find_table(name).schema] for name in names
    }
    digest = xxhash.xxh3_64_hexdigest(repr(columns).encode())
    assert (format_version(), digest) == (4, "5a132127e0a83028")


def test_readers_see_the_new_table_and_columns_and_change_nothing(out):
    def said(*words):
        return CliRunner().invoke(app, [words[0], str(out), *words[1:]], catch_exceptions=False)

    def files():
        return {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}

    before = files()
    assert list(parts.rows(out, "speakers", ["speaker"])) == [("Farmer",)]
    assert next(parts.rows(out, "words", ["term", "letters", "checked"])) == ("all", 3, False)
    status = json.loads(said("status", "--json").stdout)
    assert (status["format_version"], status["recordings"]) == (1, 4)
    assert said("search", "pippins").stdout.startswith("orchard/apples.flac")
    assert "4 recordings" in said("report").stdout
    shutil.rmtree(out / "report")
    assert files() == before


def test_opening_the_folder_adds_the_table_and_the_columns(out):
    with OutputFolder(out):
        assert [row["speaker"] for row in table(out, "speakers")] == ["Farmer"]
    assert_migrated(out)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("stride", [5, *full(1)])
def test_a_kill_at_any_step_of_a_migration_is_made_good_by_the_next_run(out, monkeypatch, stride):
    def counted(real, calls, step):
        def call(*arguments, **keywords):
            if next(calls) >= step:  # once killed, not even the clean-up runs
                raise Killed
            return real(*arguments, **keywords)

        return call

    for step in itertools.count(0, stride):
        shutil.rmtree(out)
        shutil.copytree(RELEASED, out)
        calls, finished = itertools.count(), False
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            for module, name in ((os, "fsync"), (os, "replace"), (shutil, "rmtree")):
                patch.setattr(module, name, counted(getattr(module, name), calls, step))
            with OutputFolder(out):
                finished = True
        assert list(parts.rows(out, "speakers", ["speaker"])) == [("Farmer",)]
        with OutputFolder(out):
            assert_migrated(out)
        if finished:
            break
    assert step > 20


def test_a_new_table_that_is_lost_after_the_migration_is_not_taken_for_an_empty_one(out):
    with OutputFolder(out):
        parts.locate(out, "speakers", 0).unlink()
    with pytest.raises(RunError, match=r"speakers/part-00000\.parquet is missing"):
        OutputFolder(out).__enter__()
