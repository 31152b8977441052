"""Ends the background workers that send a run's events and logs to Prefect's server."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_DRAIN_SECONDS = 5


def drain_workers() -> None:
    """Sends what is queued, or drops it if the server does not take it in time.

    Prefect itself would wait for the rest without limit when Python exits.
    """
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    workers: list[Any] = [EventsWorker, APILogWorker]
    tasks = []
    with contextlib.suppress(AttributeError):  # Prefect has no public way to these
        tasks = [each._task for worker in workers for each in list(worker._instances.values())]
    # In threads, because under a running event loop, as in a notebook, they would not wait.
    with ThreadPoolExecutor() as threads:
        for worker in workers:
            threads.submit(worker.drain_all, _DRAIN_SECONDS)
    for task in filter(None, tasks):
        task.get_loop().call_soon_threadsafe(task.cancel)
