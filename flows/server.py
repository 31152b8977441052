"""The Prefect API that a run talks to: the user's own, or else a private one on loopback.

Importing Prefect takes seconds, so nothing here does it before `Server.connect`.
"""

import logging
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from tapemill.configs import folders
from tapemill.configs.errors import NO_ROOM, RunError, TapemillError
from tapemill.flows.draining import drain_workers

_NO_ANALYTICS = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
_LOGGERS = ("prefect", "prefect._internal", "EventsWorker", "APILogWorker")
_START_SECONDS = 180  # a busy machine that has yet to compile Prefect's bytecode
_ANSWER_SECONDS = 15
_ROOM = 2 << 20  # bytes for the database

log = logging.getLogger(__name__)


class Server:
    """On entering, starts the private server if one may be needed, without waiting for it.

    A `full` one takes longer to start. It has Prefect's pages and scheduler, and records tasks.
    """

    def __init__(self, *, full: bool = False) -> None:
        self._full = full

    def __enter__(self) -> Self:
        if not folders.expand_user("~").is_absolute():  # Prefect cannot be imported without a home
            os.environ["HOME"] = str(folders.home())
        self._stack = ExitStack()
        self._private = None
        if not os.environ.get("PREFECT_API_URL"):
            self._private = _PrivateServer(self._stack, self._full)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def is_private(self) -> bool:
        """Is known only inside `connect`."""
        return self._private is not None

    def wait(self) -> None:
        """Waits until a private server answers. Call it inside `connect`."""
        if self._private:
            self._private.wait()

    def abandon(self) -> None:
        """Stops a private server that is no longer needed, so that a call of `wait` ends."""
        if self._private:
            self._private.abandon()

    @contextmanager
    def connect(self, *, quiet: bool = False, wait: bool = True) -> Iterator[None]:
        """Points Prefect at the server. Import and call flows inside this.

        `quiet` keeps Prefect's log off the terminal; a configured server still receives it.
        Without `wait`, the caller must call that method before it calls a flow.
        """
        with ExitStack() as stack:
            stack.enter_context(_environment(_NO_ANALYTICS))
            import_prefect()
            from prefect.settings import get_current_settings, temporary_settings

            if quiet:
                for name in _LOGGERS:
                    stack.enter_context(_silenced(logging.getLogger(name)))
            url = get_current_settings().api.url or os.environ.get("PREFECT_API_URL")
            if url or self._private is None:
                self._stack.close()  # only Prefect knows of an API set in a profile or a file
                self._private = None
                stack.enter_context(temporary_settings({"api.url": url}))
                check_configured_server()
                stack.callback(drain_workers)
            else:
                stack.enter_context(self._private.connect(wait))
            yield


class _PrivateServer:
    """A server process with a temporary Prefect home. Closing `stack` removes both."""

    def __init__(self, stack: ExitStack, full: bool) -> None:
        self._full, self._abandoned = full, False
        password = f"tapemill:{secrets.token_urlsafe()}"
        with ExitStack() as undo:
            try:
                home = Path(tempfile.mkdtemp(prefix="tapemill-prefect-")).absolute()
                undo.callback(shutil.rmtree, home, ignore_errors=True)
                self._log = home / "server.log"
                self._log.write_bytes(bytes(_ROOM))  # a full disk would end the server unexplained
                # Bound here and handed over: nobody can take the port, and requests queue until
                # the server is up, or fail at once if it dies.
                with socket.create_server(("127.0.0.1", 0)) as listener:
                    self._url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                    if full:  # only the user can enter the folder
                        (home / "password").write_text(password)
                    self._process = undo.enter_context(self._launch(listener.fileno(), password))
                    undo.callback(self._process.kill)
            except OSError as error:
                if error.errno in NO_ROOM:
                    raise RunError(
                        f"The temporary folder {tempfile.gettempdir()} is full, so the private "
                        "Prefect server cannot start. Free some space, or set TMPDIR to another."
                    ) from error
                raise _did_not_start(error) from error
            stack.enter_context(undo.pop_all())
        self._settings: dict[Any, object] = {
            "home": home,
            "api.url": f"{self._url}/api",
            "api.auth_string": password,
            "client.max_retries": 1,  # the default waits minutes for a server that has died
            "server.analytics_enabled": False,
            # Requests that would tell nobody anything.
            "client.csrf_support_enabled": False,
            "client.server_version_check_enabled": False,
            "logging.to_api.enabled": full,
        }

    def wait(self) -> None:
        if cause := _request_error("GET", "/health", _START_SECONDS):
            lines = self._log.read_text(errors="replace").strip().splitlines()
            raise _did_not_start(lines[-1] if lines else cause) from cause

    def abandon(self) -> None:
        self._abandoned = True
        self._process.kill()

    @contextmanager
    def connect(self, wait: bool) -> Iterator[None]:
        from prefect.events.clients import NullEventsClient
        from prefect.events.worker import EventsWorker
        from prefect.settings import temporary_settings

        with _environment(_direct_to_loopback()), temporary_settings(self._settings):
            if wait:
                self.wait()
            if self._full:
                log.info(
                    "Prefect's pages are at %s, and their password is in %s.",
                    self._url,
                    self._log.with_name("password"),
                )
                try:
                    yield
                finally:
                    drain_workers()
                return
            # The server would drop events, and unsent ones hold up the interpreter's exit.
            EventsWorker.set_client_override(NullEventsClient)
            try:
                yield
            except Exception as error:
                status = self._process.poll()
                if status is None or self._abandoned or isinstance(error, TapemillError):
                    raise
                raise RunError(
                    f"The private Prefect server ended with status {status}, perhaps for lack of "
                    "memory. Run again; finished recordings are kept."
                ) from error
            finally:
                drain_workers()  # a worker that has yet to start needs these settings and variables
                EventsWorker.set_client_override(None)

    def _launch(self, listener: int, password: str) -> subprocess.Popen[bytes]:
        home = self._log.parent
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("PREFECT_")}
        own = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": password}
        own |= {"PREFECT_UI_ENABLED": str(self._full)}
        if self._full:
            own |= {
                "PREFECT_UI_API_URL": f"{self._url}/api",
                "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
            }
        script = Path(__file__).absolute().with_name("server_process.py")
        with self._log.open("wb") as log:
            return subprocess.Popen(
                [sys.executable, "-P", script, str(listener), "full" if self._full else "lean"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener],
                cwd=home,  # Prefect reads .env and prefect.toml from the working folder
                env=inherited | own | _NO_ANALYTICS,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )


def _did_not_start(cause: object) -> RunError:
    return RunError(
        f"The private Prefect server did not start: {cause}. "
        "Mend that, or set PREFECT_API_URL to a Prefect server of your own."
    )


def check_configured_server() -> None:
    from prefect.settings import get_current_settings

    # This route checks the credentials, unlike /health, and Prefect Cloud has it too.
    if error := _request_error("POST", "/flows/filter", _ANSWER_SECONDS, {"limit": 1}):
        url = re.sub(r"//[^/]*@", "//", str(get_current_settings().api.url))
        cause = re.sub(r"//[^/]*@", "//", str(error) or repr(error)).splitlines()[0]
        raise RunError(
            f"The Prefect server at {url} (PREFECT_API_URL) cannot be reached: {cause}. "
            "Start it, check its address and credentials, or unset that to use a private server."
        ) from error


def _request_error(method: Any, route: Any, seconds: float, body: Any = None) -> Exception | None:
    """Makes one request as a flow would, and returns its error, if any."""
    from prefect.client.orchestration import get_client
    from prefect.settings import temporary_settings

    try:
        with (
            temporary_settings({"client.max_retries": 0}),
            get_client({"timeout": seconds}, sync_client=True) as client,
        ):
            client.request(method, route, json=body)
    except Exception as error:
        return error
    return None


def import_prefect() -> None:
    """Imports Prefect without leaving an empty ~/.prefect, or warning that it cannot make one."""
    home = Path("~/.prefect").expanduser()
    existed = os.access(home, os.F_OK)
    with warnings.catch_warnings(), _environment(_NO_ANALYTICS):
        warnings.filterwarnings("ignore", "Failed to create the Prefect home")
        import prefect.main  # noqa: F401  (sets up logging, which would undo `quiet` later)
    if not existed:
        with suppress(OSError):
            home.rmdir()


def _direct_to_loopback() -> dict[str, str]:
    """Returns the variables that keep a proxy away from the private server.

    Prefect's client refuses to start with a proxy that it cannot use, even one that it would pass.
    """
    proxies = urllib.request.getproxies_environment()
    hosts = proxies.pop("no", None)
    unusable = (kind for kind, url in proxies.items() if re.match(r"socks(4a?)?:", url, re.I))
    direct = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
    return {f"{kind}_proxy": "" for kind in unusable} | {"no_proxy": direct}


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before
