import json

import pytest
from typer.testing import CliRunner

from tapemill.cli.app import app
from tests.support import run_directly


def said(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_failed_recording_and_an_overdue_run_are_exit_1(done):
    assert said("check", done / "out", "--max-age", "1h") == (0, "All is well.\n")
    status, text = said("check", done / "out", "--max-age", "0s")
    assert (status, text.startswith("The last good run ended")) == (1, True)
    (done / "archive/bad.wav").touch()
    run_directly(done / "archive", done)
    status, text = said("check", done / "out")
    assert (status, text.startswith("Failed: bad.wav: The file is empty")) == (1, True)


def test_one_flipped_bit_in_a_page_is_found(done):
    file = done / "out/words/part-00000.parquet"
    content = bytearray(file.read_bytes())
    content[content.index(b"\x28\xb5\x2f\xfd") + 12] ^= 1  # within the first compressed page
    file.write_bytes(content)
    status, text = said("check", done / "out")
    assert (status, text.startswith(f"{file} is damaged")) == (1, True)


def test_status_tells_how_each_run_ended(done):
    (done / "archive/bad.wav").touch()
    run_directly(done / "archive", done)
    for error in (KeyboardInterrupt, ZeroDivisionError):

        def fail(stage, items, error=error):
            raise error

        with pytest.raises(error):
            run_directly(done / "archive", done, "export", before=fail)
    runs = json.loads(said("status", done / "out", "--json")[1])["runs"]
    assert [run["outcome"] for run in runs] == ["error", "stopped", "failed", "ok"]
    assert all(run["ended_at"] >= run["started_at"] for run in runs)
