"""Serves the archive flow as a Prefect deployment."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from prefect.schedules import Cron
from prefect.server.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from tapemill.configs.errors import UsageError
from tapemill.flows.archive import scheduled_archive


def first_time(cron: str, timezone: str) -> datetime:
    """Returns the time of the next run, by the parser of Prefect's own scheduler."""
    try:
        return asyncio.run(CronSchedule(cron=cron, timezone=timezone).get_dates(1))[0]
    except (ValueError, IndexError) as error:
        raise UsageError(
            f"--cron {cron!r} gives no times. It takes minute, hour, day, month and weekday: "
            "'30 2 * * *' is every night at 2:30."
        ) from error


def serve(name: str, cron: str, timezone: str, parameters: Mapping[str, Any]) -> None:
    """Serves until interrupted. Each run is a process of its own, which reads its files anew.

    Overlaps are left to the output folder's lock: Prefect's own limits hold leases that can leak.
    """
    scheduled_archive.serve(
        name,
        schedule=Cron(cron, timezone=timezone),
        parameters=dict(parameters),
        entrypoint_type=EntrypointType.MODULE_PATH,
        print_starting_message=False,
    )
