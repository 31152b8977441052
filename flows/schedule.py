"""Serves the archive flow as a Prefect deployment."""

from collections.abc import Mapping
from typing import Any

from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from tapemill.flows.archive import scheduled_archive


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
