import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import EMBEDDING_MODEL, SEGMENTATION_MODEL
from tapemill.model.speakers.networks import EMBEDDING, SEGMENTATION, DownloadError, Network
from tests.hub import fake_hub
from tests.servers import free_port
from tests.support import command, places, run_bare, run_directly, tapemill

# The pinned file cannot be had for a test, so the pin is moved to the one that stands in for it.
LOAD = """
import sys
from tapemill.model.speakers import networks
networks.PINNED[networks.EMBEDDING_MODEL] = "main", sys.argv[1]
print(networks.EMBEDDING.load(networks.EMBEDDING_MODEL).width)
"""


@pytest.fixture
def served(embedding_model, tmp_path):
    file = tmp_path / EMBEDDING_MODEL.partition("/")[2]
    file.parent.mkdir()
    return shutil.copyfile(embedding_model, file)


def test_the_embedding_model_is_downloaded_once(served, tmp_path):
    words = [sys.executable, "-c", LOAD, hashlib.sha256(served.read_bytes()).hexdigest()]
    with fake_hub(tmp_path) as (environment, requests):
        for downloads in (True, False):
            requests.clear()
            assert subprocess.check_output(words, env=environment, text=True) == "192\n"
            assert any(path.endswith(served.name) for path in requests) == downloads


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot be downloaded"), (b"other", "does not have the SHA-256")]
)
def test_a_missing_or_altered_model_stops_the_run_before_any_work(
    examples, tmp_path, content, cause
):
    file = tmp_path / EMBEDDING_MODEL.partition("/")[2]
    file.parent.mkdir()
    SEGMENTATION.load(SEGMENTATION_MODEL)
    if content:
        file.write_bytes(content)
    words = command("run", examples, *places(tmp_path), "--diarize", "--until", "speakers")
    words += ["--set", f"speakers.segmentation_model={SEGMENTATION._on_disk(SEGMENTATION_MODEL)}"]
    with fake_hub(tmp_path) as (environment, _):
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "out").exists()) == (3, False)
    assert cause in done.stderr
    assert bool(content) != (
        f"/resolve/0743f301363dec56491a490f6d6cbc9d67f9a3bf/{file.name}" in done.stderr
    )
    assert "--set speakers.embedding_model=FILE" in done.stderr


def test_a_file_that_is_not_the_right_network_is_refused(embedding_model, tmp_path):
    (tmp_path / "page.onnx").write_text("<html>")
    SEGMENTATION.load(SEGMENTATION_MODEL)
    for network, name, cause in [
        (EMBEDDING, tmp_path / "typo.onnx", "there is no file"),
        (EMBEDDING, tmp_path / "page.onnx", "is not a speaker embedding model"),
        (EMBEDDING, SEGMENTATION_MODEL, "is not a speaker embedding model"),
        (SEGMENTATION, embedding_model, "is not a segmentation model"),
    ]:
        with pytest.raises(UsageError, match=f"{network.setting}: .*{cause}"):
            network.load(str(name))


def test_without_the_segmentation_model_and_a_network_the_way_out_is_named(done):
    absent = "--set", "speakers.segmentation_model=some/absent/model.onnx"
    offline = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    words = "run", done / "archive", "-o", done / "new", "--model", "tiny", *absent
    refused = tapemill(*words, "--cache", done / "cache", env=offline)
    assert (refused.returncode, (done / "new").exists()) == (3, False)
    assert "--set vad.method=energy" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert tapemill(*words, "--cache", done / "cache", "--set", "vad.method=energy").returncode == 0


def test_a_night_without_work_needs_no_segmentation_model(done, monkeypatch):
    def unreachable(network, name):
        raise DownloadError("There is no network.")

    monkeypatch.setattr(Network, "load", unreachable)
    assert run_directly(done / "archive", done).skipped == 6
    assert run_bare(done / "archive", done).skipped == 6
