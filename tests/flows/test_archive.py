import sys
import threading

import pytest

import tapemill
from tapemill.flows.server import Server
from tapemill.stages.audio.stage import AUDIO
from tapemill.stages.whisper.decode import DECODE
from tests.support import computed, table
from tests.support import tapemill as command_line


def test_a_retried_task_encodes_nothing_and_repeats_no_window(examples, tmp_path, monkeypatch):
    real, calls = DECODE.compute, []

    def fails_half_way(context, windows, results):
        calls.append(len(windows))
        real(context, windows[:2] if len(calls) == 1 else windows, results)
        if len(calls) == 1:
            raise MemoryError

    monkeypatch.setattr(DECODE, "compute", fails_half_way)
    summary = tapemill.run(examples, tmp_path / "out", model="tiny", cache=tmp_path / "cache")
    runs = {row["stage"]: row for row in table(tmp_path / "out", "runs")}
    assert (calls, summary.statuses) == ([5, 3], {"ok": 4})
    assert [runs[stage]["computed"] for stage in ("encode", "decode")] == [5, 5]
    tokens = sum(len(segment["tokens"]) for segment in table(tmp_path / "out", "segments"))
    assert runs["decode"]["tokens"] == runs["decode"]["target_passes"] == tokens + 5


def test_the_flow_says_how_to_install_dask_if_it_is_missing(examples, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "prefect_dask", None)
    with (
        Server() as server,
        server.connect(quiet=True),
        pytest.raises(tapemill.UsageError, match="Install tapemill with its `dask` extra"),
    ):
        tapemill.flows.transcribe_archive([examples], tmp_path, settings={"run.dask": "local:2"})


def test_the_flow_runs_inside_a_flow_of_the_users(examples, tmp_path):
    (tmp_path / "file").touch()
    with Server() as server, server.connect(quiet=True):
        from prefect import flow

        @flow
        def nightly(cache):
            settings = {"model.name": "tiny", "cache.dir": str(cache)}
            return tapemill.flows.transcribe_archive(
                [examples / "orchard"], tmp_path / "out", settings=settings
            )

        with pytest.raises(tapemill.RunError, match="cannot be written"):
            nightly(tmp_path / "file")
        assert computed(nightly(tmp_path / "cache"))["export"] == 1


def test_a_configured_server_sees_the_flow_and_a_task_for_each_stage(
    prefect_api, examples, tmp_path
):
    out, cache = tmp_path / "out", tmp_path / "cache"
    done = command_line(
        "run", examples, "-o", out, "--cache", cache, "--model", "tiny", env=prefect_api.environment
    )
    assert done.returncode == 0, done.stderr
    flow = prefect_api.flow_run(out)
    assert flow["state_type"] == "COMPLETED"
    assert prefect_api.task_names(flow, count=11) == [
        "audio 4 recordings",
        "segmentation 4 recordings",
        "vad 4 recordings",
        "windows 4 recordings",
        "mel 5 windows",
        "encode 5 windows",
        "language 2 windows",
        "decode 5 windows",
        "align 5 windows",
        "postprocess 5 windows",
        "export 4 recordings",
    ]


@pytest.mark.full
def test_mlx_runs_a_draft_through_the_flow_in_a_worker_thread(examples, tmp_path):
    with Server() as server, server.connect(quiet=True):
        from prefect import flow, task

        @task
        def in_a_worker():
            settings = {
                "model": {"name": "tiny", "draft": "tiny"},
                "engine.name": "mlx",
                "cache.dir": str(tmp_path / "cache"),
            }
            return tapemill.flows.transcribe_archive(
                [examples / "orchard"], tmp_path / "out", settings=settings
            )

        summary = flow(lambda: in_a_worker.submit().result(), name="threads")()
    assert summary.decoding.acceptance_rate == 1
    assert [word["term"] for word in table(tmp_path / "out", "words")][:3] == [
        "the",
        "apples",
        "on",
    ]


@pytest.mark.unhurried
def test_the_work_does_not_wait_for_the_private_server(examples, tmp_path, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(Server, "wait", lambda self: over.wait())
    monkeypatch.setattr(Server, "abandon", lambda self: over.set())
    summary = tapemill.run(examples, tmp_path / "out", model="tiny", cache=tmp_path / "cache")
    assert summary.statuses == {"ok": 4}


@pytest.mark.unhurried
def test_a_run_that_ends_early_leaves_no_thread_waiting_for_the_server(
    examples, tmp_path, monkeypatch
):
    waits, wait = [], Server.wait

    def recorded(self):
        try:
            wait(self)
        finally:
            waits.append("over")

    def fails(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(Server, "wait", recorded)
    monkeypatch.setattr("tapemill.flows.archive.run_archive", fails)
    with pytest.raises(ZeroDivisionError):
        tapemill.run(examples, tmp_path / "out", model="tiny", cache=tmp_path / "cache")
    assert waits == ["over"]


@pytest.mark.parametrize("retries", [0, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.unhurried
def test_an_attempt_before_the_flow_run_counts_as_one(examples, tmp_path, monkeypatch, retries):
    failed, attempts, wait = threading.Event(), [], Server.wait

    def fails(*_):
        attempts.append(True)
        failed.set()
        raise ZeroDivisionError

    monkeypatch.setattr(AUDIO, "compute", fails)
    monkeypatch.setattr(Server, "wait", lambda self: failed.wait() and wait(self))
    settings = {"run.retries": retries, "cache.dir": tmp_path / "cache"}
    with pytest.raises(ZeroDivisionError):
        tapemill.run(examples, tmp_path / "out", model="tiny", settings=settings)
    assert len(attempts) == 1 + retries
