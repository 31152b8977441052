"""Tests downloads against a small stand-in for the Hub on loopback."""

import subprocess
import sys

import numpy as np
import pytest

from tests.checkpoints import write_transformers
from tests.hub import fake_hub
from tests.model.parakeet import reference

LOAD = """
import sys, tapemill
from tapemill.model.whisper.checkpoint import load_checkpoint
try:
    print(load_checkpoint(sys.argv[1]).shapes.width)
except tapemill.TapemillError as error:
    print(type(error).__name__, error)
"""


@pytest.fixture
def hub(tmp_path):
    with fake_hub(tmp_path) as (environment, requests):

        def load(name):
            requests.clear()
            return subprocess.check_output(
                [sys.executable, "-c", LOAD, name], env=environment, text=True
            ).strip()

        yield load, requests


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


def test_parakeet_is_downloaded_with_its_own_vocabulary_file(tmp_path):
    (tmp_path / "bird").mkdir()
    reference.save(tmp_path / "bird")
    (tmp_path / "bird/vocab.json").write_text("{}")
    script = LOAD.replace("whisper", "parakeet")
    with fake_hub(tmp_path) as (environment, _):
        assert (
            int(
                subprocess.check_output(
                    [sys.executable, "-c", script, "some/bird"], env=environment
                )
            )
            == reference.WIDTH
        )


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


def test_a_revision_can_be_named_and_missing_alignment_heads_are_fetched(hub, tmp_path):
    load, requests = hub
    write_transformers(tmp_path / "tuned")
    assert load("some/tuned@v2") == "384"
    assert "/some/tuned/resolve/v2/config.json" in requests
    (heads,) = tmp_path.glob("hf/hub/*/snapshots/*/generation_config.json")
    heads.unlink()
    assert (load("some/tuned@v2"), heads.exists()) == ("384", True)
