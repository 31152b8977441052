"""Runs work beside a flow run, without depending on Prefect's server to stay up.

Prefect waits for minutes on a server that has died or frozen. So the flow is called on a thread
of its own, and only lends its context to the threads that do the work.
"""

import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from prefect.utilities.engine import capture_sigterm

from tapemill.configs.errors import RunError, TapemillError
from tapemill.flows.server import Server

Result = TypeVar("Result")

_START_SECONDS = 60
_END_SECONDS = 10

log = logging.getLogger(__name__)


class FlowRun:
    """A flow run that may still be starting."""

    def __init__(self) -> None:
        self.server_answered = threading.Event()  # or failed to, which `context` then raises
        self.context = Future[contextvars.Context]()

    @property
    def starting(self) -> bool:
        return not self.context.done()

    def run(self, work: Callable[[], Result]) -> Result:
        """Waits for the flow run to start, and calls `work` inside it."""
        self.server_answered.wait()
        if not wait([self.context], _START_SECONDS).done:
            raise _did_not_start(f"no answer in {_START_SECONDS} s")
        return self.context.result().copy().run(work)


def run_detached(
    server: Server,
    call_flow: Callable[[Callable[[], Result]], object],
    work: Callable[[FlowRun], Result],
) -> Result:
    """Returns the result of `work`. `call_flow` calls a flow whose body is its argument.

    If the work is over before the server is up, the server is abandoned and no flow is called.
    """
    flow_run, worked, ended = FlowRun(), Future[Result](), Future[BaseException | None]()
    started = flow_run.context

    def body() -> Result:
        started.set_result(contextvars.copy_context())
        return worked.result()

    def drive() -> None:
        try:
            try:
                server.wait()
            finally:
                flow_run.server_answered.set()
                wanted = started.set_running_or_notify_cancel()
            if wanted:
                call_flow(body)
            ended.set_result(None)
        except BaseException as error:
            ended.set_result(error)
            if not started.done():
                ours = isinstance(error, TapemillError)
                started.set_exception(error if ours else _did_not_start(repr(error)))

    with capture_sigterm():
        threading.Thread(target=contextvars.copy_context().run, args=[drive], daemon=True).start()
        try:
            worked.set_result(work(flow_run))
        except BaseException as error:
            worked.set_exception(error)
            raise
        finally:
            if started.cancel():
                server.abandon()
            # A thread that is still in Pydantic's native code at the exit would abort the process.
            wait([ended], _END_SECONDS)
    if not started.cancelled() and (not ended.done() or ended.result()):
        log.warning("The Prefect server has stopped answering. The run's results are stored.")
    return worked.result()


def _did_not_start(cause: str) -> RunError:
    return RunError(
        f"The Prefect server did not start the flow run ({cause}). Check it, and run again."
    )
