import pytest

from tapemill.configs.errors import UsageError
from tapemill.flows.archive import scheduled_archive
from tapemill.flows.schedule import first_time
from tapemill.flows.server import Server
from tapemill.store.tables.folder import OutputFolder
from tests.servers import eventually, running
from tests.support import command, places, table, tapemill


@pytest.mark.full
def test_a_deployment_is_served_skips_an_overlap_and_starts_from_a_stage(done, prefect_api):
    (done / "archive/<b>|x_.wav").touch()
    when = "--cron", "30 2 1 1 *", "--timezone", "Europe/Paris", "--name", "nightly"
    words = command(
        "schedule", "archive", "-o", "out", "--cache", "cache", "--model", "tiny", *when
    )
    with running(words, done / "log", env=prefect_api.environment, cwd=done) as process:
        (deployment,) = eventually(lambda: prefect_api.ask("/deployments/filter", {}))
        schedule = deployment["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == ("30 2 1 1 *", "Europe/Paris")

        def start(**parameters):
            body = {"parameters": parameters, "state": {"type": "SCHEDULED"}}
            run = prefect_api.ask(f"/deployments/{deployment['id']}/create_flow_run", body)
            eventually(lambda: prefect_api.ask(f"/flow_runs/{run['id']}")["end_time"])
            return prefect_api.ask(f"/flow_runs/{run['id']}")

        with OutputFolder(done / "out"):
            assert start()["state_name"] == "Skipped"
        run = start(from_stage="decode")
    assert (run["state_name"], process.returncode) == ("Completed", 0)
    computed = {row["stage"]: row["computed"] for row in table(done / "out", "runs")[-10:]}
    assert (computed["encode"], computed["decode"]) == (0, 6)
    own = prefect_api.ask("/artifacts/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}})
    artifacts = {artifact["type"]: artifact["data"] for artifact in own}
    assert artifacts["progress"] == pytest.approx(100)
    assert "Recordings: 1 failed, 6 ok." in artifacts["markdown"]
    assert "| &#60;b&#62;&#124;x&#95;&#46;wav |" in artifacts["markdown"]


def test_cron_is_read_as_prefects_scheduler_reads_it():
    assert first_time("@daily", "Asia/Tokyo").strftime("%H:%M%z") == "00:00+0900"
    assert first_time("30 2 * * * 15", "UTC").strftime("%T") == "02:30:15"  # seconds come last
    for wrong in ("2am", "0 2 * * 5L5", "H 2 * * *", ""):
        with pytest.raises(UsageError, match="gives no times"):
            first_time(wrong, "UTC")


def test_a_setting_fails_the_flow_run_of_a_night_with_a_failed_recording(done):
    settings = {"model.name": "tiny", "cache.dir": str(done / "cache")}
    with Server() as server, server.connect(quiet=True):
        states = []
        for fail in (False, True):
            (done / f"archive/{fail}.wav").touch()
            given = [str(done / "archive")], str(done / "out"), None
            state = scheduled_archive(*given, settings | {"run.fail_flow": fail}, return_state=True)
            states.append((state.name, state.message))
    assert states == [("Completed", None), ("Failed", "1 recording failed.")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cron", "0 2 30 2 *"], "gives no times. It takes minute, hour, day"),
        (["--cron", "0 2 * * *", "--timezone", "europe/pariss"], "Did you mean Europe/Paris?"),
        (["--cron", "0 2 * * *", "--until", "mell"], "the nearest is mel"),
    ],
)
def test_wrong_options_are_exit_2_before_anything_is_served(examples, tmp_path, flags, message):
    done = tapemill("schedule", examples, *places(tmp_path), *flags)
    assert done.returncode == 2
    assert message in done.stderr
