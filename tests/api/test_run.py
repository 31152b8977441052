import shutil

import pytest

import tapemill
from tests.support import rows, run_bare


def test_progress_rises_to_the_whole_length(done):
    calls = []
    tapemill.run(
        done / "archive", done / "out", from_stage="audio", progress=lambda *s: calls.append(s)
    )
    assert calls[-1] == (24, 24)
    assert calls[0][0] < 24
    assert sorted(calls) == calls


def test_an_error_in_progress_is_raised_after_the_work_is_stored(done):
    with pytest.raises(ZeroDivisionError):
        tapemill.run(done / "archive", done / "out", language="en", progress=lambda *_: 1 / 0)
    assert run_bare(done / "archive", done, language="en").skipped == 6


def test_a_dry_run_returns_its_plan_and_changes_nothing(done, examples, capsys):
    before = rows(done / "out")
    shutil.copy(examples / "harbour/morning.opus", done / "archive")
    summary = tapemill.run(done / "archive", done / "out", dry_run=True)
    assert (summary.skipped, summary.left, list(summary.plan.stages)) == (6, 1, ["morning.opus"])
    assert summary.plan.audio_seconds == pytest.approx(55, abs=1)
    assert (summary.plan.output_bytes > 0, summary.plan.cache_bytes) == (True, 55 * 150_000)
    assert "Would work on 1 file" in capsys.readouterr().out
    assert rows(done / "out") == before


def test_the_estimate_follows_the_speed_of_earlier_runs(examples, tmp_path, monkeypatch, capsys):
    def estimate():
        given = {"model": "tiny", "cache": tmp_path / "cache", "from_stage": "encode"}
        return tapemill.run(examples, tmp_path / "out", dry_run=True, **given).plan.seconds

    assert estimate() < 20
    assert "going by a typical CPU" in capsys.readouterr().out

    def slow(stats, stage, timing=tapemill.runtime.stats.RunStats.timing):
        stats._seconds["encode"] = 1000
        return timing(stats, stage)

    monkeypatch.setattr("tapemill.runtime.stats.RunStats.timing", slow)
    run_bare(examples, tmp_path, model="tiny", cache=tmp_path / "cache")
    assert 650 < estimate() < 1020  # the typical CPU still counts for a quarter
    assert "going by this folder's earlier runs" in capsys.readouterr().out


def test_transcribe_refuses_formats_as_it_writes_no_files(examples):
    with pytest.raises(tapemill.UsageError, match=r"formats has no effect .* tapemill\.run"):
        tapemill.transcribe(examples / "orchard/apples.flac", "tiny", formats="srt")
