from datetime import UTC, datetime

from tapemill.store.report import overview, write_report
from tapemill.store.tables.folder import OutputFolder
from tapemill.store.tables.rows import RunRow


def commit_run(out, run_id, stages):
    started = datetime.now(UTC)
    rows = [
        RunRow(run_id=run_id, started_at=started, stage=stage, computed=1, reused=3, seconds=2.0)
        for stage in stages
    ]
    with OutputFolder(out) as folder:
        folder.commit(runs=rows)


def test_stages_come_in_the_latest_runs_order_and_then_those_of_older_runs(tmp_path):
    commit_run(tmp_path, "first", ["audio", "denoise", "export"])
    commit_run(tmp_path, "second", ["audio", "diarize", "export"])
    figures, _ = overview.describe(tmp_path)
    assert [(bar.label, bar.value, bar.note) for bar in figures["stages"]] == [
        ("audio", 4, "75%"),
        ("diarize", 2, "75%"),
        ("export", 4, "75%"),
        ("denoise", 2, "75%"),
    ]
    write_report(tmp_path)
    assert "<td>diarize</td>" in (tmp_path / "report/index.html").read_text()


def test_a_folder_without_runs_has_no_stages(tmp_path):
    figures, _ = overview.describe(tmp_path)
    assert (figures["stages"], figures["confidence"]) == ([], None)
