"""Each test is a program of its own, because imports, signals and exit are what is tested."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack

import psutil
import pytest

pytestmark = pytest.mark.system

PRELUDE = """
import os, sys, time
import psutil
from tapemill.configs.errors import RunError
from tapemill.flows.server import Server

def in_flow(function):
    from prefect import flow, task
    return flow(lambda: task(function, retries=1)())()
"""


@pytest.fixture
def start(tmp_path):
    """Starts a program with an empty home and temporary folder, which it must leave empty."""
    folders = {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp"}
    for folder in folders.values():
        folder.mkdir()
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PREFECT_") and not name.lower().endswith("_proxy")
    }

    def start(code, **environment):
        program = subprocess.Popen(
            [sys.executable, "-uc", PRELUDE + textwrap.dedent(code)],
            env=inherited | folders | environment,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        stack.enter_context(program)
        stack.callback(program.kill)
        return program

    with ExitStack() as stack:
        yield start
    assert [file for folder in folders.values() for file in folder.iterdir()] == []


@pytest.fixture
def nobody():
    """An address that refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def output(program):
    return program.communicate(timeout=300)[0].splitlines()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE  # a container may never reap an orphan
    except psutil.NoSuchProcess:
        return True


def test_two_private_servers_run_flows_quietly_behind_a_proxy_and_leave_nothing(start, nobody):
    code = """
        before = dict(os.environ)
        with Server() as first, Server() as second:
            print("prefect" in sys.modules)
            with first.connect(quiet=True):
                import httpx
                from prefect.settings import get_current_settings
                api = get_current_settings().api
                print(httpx.get(f"{api.url}/admin/version").status_code)
                commands = [child.cmdline() for child in psutil.Process().children()]
                print(len(commands), api.auth_string.get_secret_value() in str(commands))
                divisors = [2, 0]
                print(in_flow(lambda: 84 // divisors.pop()))
            first.__exit__()
            for work in (lambda: 1 // 0, lambda: psutil.Process().children()[0].kill()):
                try:
                    with second.connect(quiet=True):
                        in_flow(work)
                except (ZeroDivisionError, RunError) as error:
                    print(str(error).split(",")[0])
        print(psutil.Process().children(), get_current_settings().api.url, os.environ == before)
    """
    program = start(code, HTTP_PROXY=f"http://{nobody}", HTTPS_PROXY=f"http://{nobody}")
    assert output(program) == [
        "False",
        "401",
        "2 False",
        "42",
        "integer division or modulo by zero",
        "The private Prefect server ended with status -9",
        "[] None True",
    ]


def test_prefects_event_worker_ends_with_the_connection(start):
    program = start("""
        with Server() as server, server.connect(quiet=True):
            from prefect.events.worker import EventsWorker
            worker = in_flow(lambda: [EventsWorker.instance()])[0]
        print(worker._done_event.is_set())
    """)
    assert output(program) == ["True"]


def test_a_server_configured_in_a_file_is_used_instead(start, tmp_path):
    owner = start("""
        with Server() as server, server.connect():
            from prefect import get_client
            from prefect.settings import get_current_settings
            api = get_current_settings().api
            with open("prefect.toml", "w") as file:
                print(f"api.url = {api.url!r}", file=file)
                print(f"api.auth_string = {api.auth_string.get_secret_value()!r}", file=file)
            print("serving")
            while os.path.exists("prefect.toml"):
                time.sleep(0.05)
            with get_client(sync_client=True) as client:
                print([run.state_name for run in client.read_flow_runs()])
    """)
    assert owner.stdout.readline() == "serving\n"
    user = start("""
        with Server() as server, server.connect(quiet=True):
            print(in_flow(lambda: 42), psutil.Process().children())
    """)
    assert output(user) == ["42 []"]
    (tmp_path / "prefect.toml").unlink()
    assert output(owner) == ["['Completed']"]


def test_ctrl_c_in_a_task_comes_out_as_keyboard_interrupt(start):
    program = start("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        try:
            with Server() as server, server.connect(quiet=True):
                in_flow(lambda: (print("working"), time.sleep(600)))
        except KeyboardInterrupt:
            print("interrupted", psutil.Process().children())
    """)
    assert program.stdout.readline() == "working\n"
    os.killpg(program.pid, signal.SIGINT)
    assert output(program) == ["interrupted []"]


@pytest.mark.parametrize(
    ("number", "work"),
    [
        (signal.SIGKILL, "work()"),
        (signal.SIGTERM, "with server.connect(quiet=True): in_flow(work)"),
    ],
    ids=["killed while it starts", "terminated in a task"],
)
def test_the_server_ends_with_its_parent(start, number, work):
    program = start(f"""
        def work():
            print("working")
            time.sleep(600)
        with Server() as server:
            {work}
    """)
    assert program.stdout.readline() == "working\n"
    [server] = psutil.Process(program.pid).children()
    program.send_signal(number)
    assert (output(program), program.returncode) == ([], -number)
    for _ in range(6000):
        if has_ended(server):
            break
        time.sleep(0.05)
    assert has_ended(server)


REPORT = """
    try:
        with Server() as server:
            print(len(psutil.Process().children()))
            with server.connect():
                print("connected")
    except RunError as error:
        print(error)
"""


def test_a_server_that_cannot_start_says_why(start, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "uvicorn.py").write_text(
        "import sys\nif sys.argv[0] != '-c': raise ImportError('half installed')"
    )
    _, message = output(start(REPORT, PYTHONPATH=tmp_path / "broken"))
    assert "did not start: ImportError('half installed')" in message


@pytest.mark.full
def test_the_public_server_stands_in_if_prefect_moves_what_the_lean_one_uses(start, tmp_path):
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved" / "sitecustomize.py").write_text(
        textwrap.dedent("""
            import builtins
            real = builtins.__import__
            def moved(name, scope=None, *rest, **named):
                if name == "prefect.server.api" and (scope or {}).get("__name__") == "__main__":
                    raise ImportError(name)
                return real(name, scope, *rest, **named)
            builtins.__import__ = moved
        """)
    )
    code = """
        with Server() as server, server.connect(quiet=True):
            print(in_flow(lambda: 42), psutil.Process().children()[0].cmdline()[-1])
    """
    assert output(start(code, PYTHONPATH=tmp_path / "moved")) == ["42 full"]


def test_a_configured_server_out_of_reach_is_named_without_its_password(start, nobody):
    children, message = output(start(REPORT, PREFECT_API_URL=f"http://me:secret@{nobody}/api"))
    assert children == "0"
    assert f"http://{nobody}/api (PREFECT_API_URL) cannot be reached" in message
    assert "refused" in message
    assert "secret" not in message
