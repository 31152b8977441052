import contextlib
import subprocess
import sys

import distributed
import psutil
import pytest

from tapemill.configs.folders import home
from tapemill.stages.pipeline import graph
from tests.servers import assert_ended, eventually, free_port, running
from tests.support import command, places, rows, table, tapemill

pytestmark = pytest.mark.system


def new_home(folder):
    """A home with no stage cache. It borrows the kernels and weights, which take long to make."""
    folder.mkdir()
    for name in ("kernels", "weights"):
        (folder / name).symlink_to(home() / name)
    return str(folder)


@pytest.fixture
def cluster(tmp_path, prefect_api, clips):
    """A scheduler's address, and its two workers with no nanny to restart them."""
    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:
        scheduler = [*dask, "scheduler", "--host", address, *quiet]
        stack.enter_context(running(scheduler, tmp_path / "scheduler.log"))
        worker = [
            *dask,
            "worker",
            address,
            "--host",
            "127.0.0.1",
            "--no-nanny",
            "--nthreads",
            1,
            "--memory-limit",
            0,
            *quiet,
        ]
        environment = prefect_api.environment | {"TAPEMILL_HOME": new_home(tmp_path / "worker")}
        workers = [
            stack.enter_context(running(worker, tmp_path / f"worker{number}.log", env=environment))
            for number in range(2)
        ]
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, 120)
        yield address, workers, client


def test_two_workers_give_the_rows_of_one_process_also_when_one_is_killed_mid_shard(
    clips, cluster, prefect_api, tmp_path
):
    address, workers, client = cluster
    words = command("run", clips / "archive", *places(tmp_path), "--dask", address)
    with subprocess.Popen(
        words, env=prefect_api.environment, stderr=subprocess.PIPE, text=True
    ) as process:
        eventually(
            lambda: list(tmp_path.glob("cache/encode/*/*.arrow")) or process.poll() is not None
        )
        busy = [len(tasks) for tasks in client.processing().values()]
        workers[0].kill()
        said = process.communicate(timeout=300)[1]
    assert (process.returncode, busy) == (0, [1, 1]), said
    assert rows(tmp_path / "out") == rows(clips / "out")
    flow = prefect_api.flow_run(tmp_path / "out")
    assert eventually(lambda: prefect_api.task_names(flow, 1).count("shard of 3 windows") == 2)


@pytest.mark.full
def test_workers_with_another_home_run_every_stage_into_the_coordinators_cache(
    clips, cluster, prefect_api, tmp_path
):
    environment = prefect_api.environment | {"TAPEMILL_HOME": new_home(tmp_path / "own")}
    flags = "-o", tmp_path / "out", "--model", "tiny", "--dask", cluster[0]
    done = tapemill("run", clips / "archive", *flags, env=environment)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "worker/stages").exists()
    assert {row["computed"] for row in table(tmp_path / "out", "runs")} == {6}
    assert rows(tmp_path / "out") == rows(clips / "out")
    flow = prefect_api.flow_run(tmp_path / "out")
    assert eventually(lambda: prefect_api.task_names(flow, 1).count("shard of 3 recordings") == 2)


@pytest.mark.full
def test_each_worker_is_checked_before_any_work(clips, cluster, prefect_api, tmp_path):
    address, _, client = cluster
    last = sorted(client.nthreads())[-1]
    client.run(
        exec, "import tapemill.flows.worker as w; w.release = lambda: '0.0.1'", {}, workers=[last]
    )
    done = tapemill(
        "run", clips / "archive", *places(tmp_path), "--dask", address, env=prefect_api.environment
    )
    assert done.returncode == 3
    assert f"Dask worker {last} cannot take part: it has tapemill 0.0.1" in done.stderr
    assert not list(tmp_path.glob("cache/*"))


@pytest.mark.full
def test_local_workers_give_the_same_rows_and_end_with_the_run(clips, tmp_path):
    words = command(
        "run",
        clips / "archive",
        *places(tmp_path),
        "--dask",
        "local:2",
        "--set",
        "run.shard_windows=1",
    )
    with psutil.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: (tmp_path / "cache/encode").exists() or process.poll() is not None)
        children = process.children(recursive=True)
        addresses = {
            c.laddr.ip
            for each in (process, *children)
            for c in each.net_connections()
            if c.status == "LISTEN"
        }
        said = process.communicate(timeout=300)[1]
    assert (process.returncode, addresses) == (0, {"127.0.0.1"}), said
    progress = ("starting", "shards", *graph().names)
    undated = (line.partition(" ")[2] for line in said.splitlines())
    notices = [line for line in undated if not line.startswith(progress)]
    assert [each[:18] for each in notices] == ["Dask has 2 workers"], notices
    assert rows(tmp_path / "out") == rows(clips / "out")
    assert {row["stage"]: row["computed"] for row in table(tmp_path / "out", "runs")}["encode"] == 6
    assert_ended([child.pid for child in children])
