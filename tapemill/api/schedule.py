"""`tapemill schedule`: checks a run's options now, then serves them as a deployment."""

import logging
import re
import zoneinfo
from pathlib import Path

import tzlocal

from tapemill.api.archive import check
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.flows.parameters import FlowParameters
from tapemill.flows.server import Server, import_prefect
from tapemill.hashing import digest

log = logging.getLogger(__name__)


def schedule(parameters: FlowParameters, cron: str, timezone: str | None, name: str | None) -> None:
    timezone = timezone or tzlocal.get_localzone_name() or "UTC"
    if timezone not in (zones := zoneinfo.available_timezones()):
        closest = {zone.lower(): zone for zone in zones}[nearest(timezone, map(str.lower, zones))]
        raise UsageError(f"--timezone {timezone} is no time zone. Did you mean {closest}?")
    if name is not None and not re.fullmatch(r"[^/%&<>]+", name):
        raise UsageError(f"--name {name!r} cannot name a deployment. Leave out / % & < and >.")
    # Two schedules of one name would replace each other on a shared server.
    folder = re.sub(r"[^A-Za-z0-9]+", "-", Path(parameters.output).name)
    name = name or f"{folder}-{digest(parameters.output)[:6]}"
    with Server(full=True) as server:
        check(parameters, for_schedule=True)
        import_prefect()
        from tapemill.flows.schedule import first_time, serve

        first = first_time(cron, timezone)
        with server.connect():
            log.info(
                "Serving transcribe-archive/%s. Its next run is at %s.", name, first.isoformat(" ")
            )
            serve(name, cron, timezone, parameters.for_prefect())
