"""An output folder of each released format opens whole, and nothing in it is done again."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support import computed, rows, run_bare, run_directly, table, tapemill

HERE = Path(__file__).parent
FLAGS = {
    "manifest": HERE / "manifest.csv",
    "replace": HERE / "corrections.txt",
    "formats": "srt,vtt,txt",
}
TABLES = ("recordings", "segments", "words", "regions", "runs")


@pytest.fixture(params=sorted(HERE.glob("format-*")), ids=lambda folder: folder.name)
def released(request, examples, tmp_path):
    """A copy of the folder as `out`, and beside it the `archive` that it was written from."""
    shutil.copytree(examples, tmp_path / "archive")
    (tmp_path / "archive/broken.wav").write_text("not audio\n")
    return shutil.copytree(request.param, tmp_path / "out")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_run_redoes_nothing_and_keeps_every_row_and_file(released, tmp_path):
    stored = {name: table(released, name) for name in TABLES}
    transcripts = contents(released / "transcripts")
    summary = run_directly(tmp_path / "archive", tmp_path, **FLAGS)
    assert (computed(summary), summary.statuses, summary.failures) == ({}, {}, {})
    assert (summary.skipped, summary.ignored) == (4, {"forgotten": 1})
    for name, before in stored.items():
        columns = before[0].keys() - {"source", "mtime_ns"}  # the archive is a copy
        after = table(released, name)[: len(before) if name == "runs" else None]
        assert [[row[key] for key in columns] for row in after] == [
            [row[key] for key in columns] for row in before
        ]
    assert contents(released / "transcripts") == transcripts
    assert len(transcripts) == 9


def test_status_search_and_report_read_it_without_changing_it(released):
    before = contents(released)
    status = json.loads(tapemill("status", released, "--json").stdout)
    assert (status["statuses"]["ok"], status["failed"][0]["path"]) == (3, "broken.wav")
    assert status["forgotten"] == ["workshop/table.m4a"]
    assert "encode" in tapemill("status", released).stdout
    assert tapemill("search", released, "sea fret").stdout.startswith("harbour/evening.mp3\t")
    assert "4 recordings" in tapemill("report", released).stdout
    shutil.rmtree(released / "report")
    assert contents(released) == before


def test_it_takes_new_rows_and_still_knows_its_edited_file(released, tmp_path):
    shutil.copy(tmp_path / "archive/workshop/table.m4a", tmp_path / "archive/new.m4a")
    given = FLAGS | {"settings": {"subtitles.line_length": 20}}
    assert run_directly(tmp_path / "archive", tmp_path, **given).statuses == {"ok": 1}
    assert len(rows(released)["recordings"]) == 5
    assert "wicker baskets" in (released / "transcripts/orchard/apples.flac.srt").read_text()
    lines = (released / "transcripts/harbour/evening.mp3.srt").read_text().splitlines()
    assert max(len(line) for line in lines if "-->" not in line) <= 20


def test_it_holds_no_path_but_the_made_up_one(released):
    sources = pq.read_table(released / "recordings")["source"].to_pylist()
    assert {Path(source).parts[1] for source in sources} == {"example"}


def test_a_run_without_flags_keeps_the_rows_and_refuses_to_drop_rules_it_does_not_know(
    released, tmp_path
):
    before = table(released, "words")
    summary = run_bare(tmp_path / "archive", tmp_path, cache=tmp_path / "cache")
    assert (summary.statuses, summary.failures, summary.skipped) == ({}, {}, 4)
    assert table(released, "recordings")[1]["metadata"] == [("series", "Coast")]
    summary = run_bare(tmp_path / "archive/orchard", tmp_path, language="en")
    assert "Give --replace again, or --reset replace" in summary.failures["orchard/apples.flac"]
    assert table(released, "words") == before
