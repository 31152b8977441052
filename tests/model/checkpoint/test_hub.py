"""Tests downloads against a small stand-in for the Hub on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from tests.checkpoints import write_transformers

LOAD = """
import sys, tapemill
from tapemill.model.checkpoint import load_checkpoint
try:
    print(load_checkpoint(sys.argv[1]).shapes.width)
except tapemill.TapemillError as error:
    print(type(error).__name__, error)
"""


class FakeHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        repository, _, name = self.path.strip("/").partition("/resolve/main/")
        file = self.server.folder / repository.rpartition("/")[2] / name
        status, code = 200, ""
        if repository == "some/gated":
            status, code = 403, "GatedRepo"
        elif not file.parent.is_dir():
            status, code = 404, "RepoNotFound"
        elif not file.is_file():
            status, code = 404, "EntryNotFound"
        body = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        etag = hashlib.sha256(body).hexdigest()
        for header in (
            ("X-Error-Code", code),
            ("X-Repo-Commit", "a" * 40),
            ("ETag", etag),
            ("Content-Length", len(body)),
        ):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        server.folder, server.requests = tmp_path, []
        threading.Thread(target=server.serve_forever).start()
        own = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        environment = (
            os.environ
            | own
            | {"HF_HUB_CACHE": str(tmp_path / "hf/hub"), "TAPEMILL_HOME": str(tmp_path)}
        )

        def load(name):
            server.requests.clear()
            return subprocess.check_output(
                [sys.executable, "-c", LOAD, name], env=environment, text=True
            ).strip()

        yield load, server.requests
        server.shutdown()


def test_a_repository_is_downloaded_once_and_a_partial_download_is_completed(hub, tmp_path):
    load, requests = hub
    write_transformers(
        tmp_path / "tuned", lambda all: {k: v.astype(np.float16) for k, v in all.items()}, shards=2
    )
    assert load("some/tuned") == "384"
    assert (load("some/tuned"), requests) == ("384", [])
    (shard,) = tmp_path.glob("hf/hub/*/snapshots/*/model-00002*")
    shard.resolve().unlink()
    shard.unlink()
    assert load("some/tuned") == "384"
    assert shard.exists()


def test_missing_gated_and_foreign_repositories_say_what_to_do(hub, tmp_path):
    load, requests = hub
    assert load("some/gated").startswith("RunError Model some/gated is gated. Accept its terms")
    assert load("some/typo").startswith(
        "UsageError Model some/typo is neither a folder nor a repository"
    )
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert/config.json").write_text('{"model_type": "bert"}')
    assert load("some/bert").startswith("UsageError Model some/bert is not Whisper but bert")
    assert not [path for path in requests if "safetensors" in path]
