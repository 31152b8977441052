"""Real servers on loopback, for tests."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import dataclass

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(find, seconds=180):
    """The first true value that `find` gives. A refused connection counts as a false one."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := find():
                return found
        time.sleep(0.05)
    raise TimeoutError(f"waited {seconds} s for {find}")


@contextlib.contextmanager
def running(words, log, **options):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, words)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


@dataclass
class PrefectApi:
    url: str
    environment: dict  # for a client

    def ask(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + route, data, {"Content-Type": "application/json"}
        )

        def answered():
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    request
                ) as answer:
                    return [json.load(answer)]
            except urllib.error.HTTPError as error:
                if error.code != 503:  # its database is busy, and Prefect's own client retries too
                    raise RuntimeError(f"{route}: {error.read()}") from error

        return eventually(answered)[0]

    def flow_run(self, out):
        runs = self.ask("/flow_runs/filter", {"sort": "START_TIME_DESC"})
        return next(run for run in runs if run["parameters"].get("output") == str(out))

    def task_names(self, flow, count):
        def recorded():
            only = {"flow_runs": {"id": {"any_": [flow["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
            tasks = self.ask("/task_runs/filter", only)
            done = [task["name"] for task in tasks if task["state_type"] == "COMPLETED"]
            return done if len(done) >= count else None

        return eventually(recorded)


@contextlib.contextmanager
def prefect_server(home):
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    environment = os.environ | {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    app = ["--factory", "prefect.server.api.server:create_app"]
    words = [sys.executable, "-m", "uvicorn", *app, "--host", "127.0.0.1", "--port", port]
    with running(words, home / "log", env=environment):
        api = PrefectApi(url, environment)
        eventually(lambda: api.ask("/health"))
        yield api


def assert_ended(pids):
    """An orphan that has ended may stay a zombie, in a container whose first process reaps none."""

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(lambda: all(map(ended, pids)), seconds=60)
