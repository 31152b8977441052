"""Runs work inside a flow run without depending on Prefect's server to stay up.

Prefect waits for minutes on a server that has died or frozen. So the flow is called on a thread
of its own, and only lends its context to the caller's thread, which does the work.
"""

import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from prefect.utilities.engine import capture_sigterm

from tapemill.configs.errors import RunError

Result = TypeVar("Result")

_START_SECONDS = 60
_END_SECONDS = 10

log = logging.getLogger(__name__)


def run_detached(
    call_flow: Callable[[Callable[[], Result]], object], work: Callable[[], Result]
) -> Result:
    """Returns the result of `work`. `call_flow` calls a flow whose body is its argument."""
    started, worked = Future[contextvars.Context](), Future[Result]()
    ended = Future[BaseException | None]()

    def body() -> Result:
        started.set_result(contextvars.copy_context())
        return worked.result()

    def drive() -> None:
        try:
            call_flow(body)
            ended.set_result(None)
        except BaseException as error:
            ended.set_result(error)
            if not started.done():
                started.set_exception(_did_not_start(repr(error)))

    with capture_sigterm():
        threading.Thread(target=contextvars.copy_context().run, args=[drive], daemon=True).start()
        try:
            if not wait([started], _START_SECONDS).done:
                raise _did_not_start(f"no answer in {_START_SECONDS} s")
            worked.set_result(started.result().run(work))
        except BaseException as error:
            worked.set_exception(error)
            raise
        finally:
            wait([ended], _END_SECONDS)
    if not ended.done() or ended.result():
        log.warning("The Prefect server has stopped answering. The run's results are stored.")
    return worked.result()


def _did_not_start(cause: str) -> RunError:
    return RunError(
        f"The Prefect server did not start the flow run ({cause}). Check it, and run again."
    )
