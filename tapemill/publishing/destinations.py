"""Checks where an output folder is to be published, remembers that, and publishes it there."""

import contextlib
import fcntl
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.settings import S3Settings, Settings
from tapemill.inputs.paths import S3, is_inside, printable, to_location
from tapemill.publishing.mirror import Mirror
from tapemill.publishing.stores import open_store
from tapemill.runtime.summary import Published
from tapemill.tables import state
from tapemill.tables.commits import STATE
from tapemill.tables.schemas import TABLES

log = logging.getLogger(__name__)


@dataclass
class _Destinations:
    current: str | None = None  # the last run's
    owner: str = ""  # the output folder, so that a copy of it leaves the published one alone
    endpoint: str | None = None
    region: str | None = None
    earlier: list[str] = field(default_factory=list)


_STORED = TypeAdapter(_Destinations)


def check_destination(out: Path, settings: Settings) -> None:
    """Refuses a folder in which the copy and the original would get in each other's way."""
    if settings.run.publish is None or (place := to_location(settings.run.publish)).startswith(S3):
        return
    copy, original = os.path.realpath(place), os.path.realpath(out)
    folders = [f"{copy}/{name}" for name in ("transcripts", *(table.name for table in TABLES))]
    if is_inside(copy, original) or any(is_inside(original, folder) for folder in folders):
        problem = f"overlaps the output folder {out}"
    elif os.path.isdir(f"{copy}/{STATE}"):  # noqa: PTH112 (it never raises)
        problem = "is an output folder itself"
    elif os.path.isfile(copy):  # noqa: PTH113
        problem = "is a file"
    else:
        return
    raise UsageError(
        f"--publish {printable(place)} {problem}. Give the copy a folder of its own.", "run.publish"
    )


def remember(out: Path, settings: Settings) -> None:
    """Notes where a run publishes, if anywhere, so that `correct` and `forget` do the same."""
    before, place = _read(out), settings.run.publish and to_location(settings.run.publish)
    earlier = [each for each in (*before.earlier, before.current) if each and each != place]
    if place or before.current:
        after = _Destinations(
            place, os.path.realpath(out), settings.s3.endpoint, settings.s3.region, earlier
        )
        state.write_record(_file(out), _STORED, after)
    if not place:
        _marker(out).unlink(missing_ok=True)


def publish(out: Path, place: str, s3: S3Settings, may_rebuild: bool = True) -> Published:
    """Brings the copy up to date. The caller must hold the output folder's lock."""
    location = to_location(place)
    try:
        with _marked_unfinished(out):
            return Mirror(out, location, open_store(location, s3)).update(may_rebuild)
    except OSError as error:
        cause = f"{error.strerror} ({error.filename})" if error.filename else str(error)
        advice = "endpoint, bucket and credentials" if S3 in location else "drive and permissions"
        raise RunError(
            f"Publishing to {printable(location)} failed: {cause.rstrip('.')}. Check the {advice}. "
            f"All else is done in {out}, and the next run with --publish finishes the copy."
        ) from error


def publish_again(out: Path) -> None:
    """Updates the copy that the last run published, if it did."""
    if not (place := (known := _read(out)).current):
        return
    if known.owner != os.path.realpath(out):
        log.warning("The copy in %s was not updated, as %s published it.", place, known.owner)
        return
    publish(out, place, S3Settings(endpoint=known.endpoint, region=known.region), False)
    log.info("Updated the published copy in %s.", printable(place))


def unfinished(out: Path) -> Iterator[str]:
    """Yields a sentence if publishing failed or was killed, and is not under way now."""
    with contextlib.suppress(OSError), _marker(out).open() as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        file.close()  # which lets a run lock it
        place = printable(_read(out).current or "its destination")
        yield f"Publishing to {place} did not finish. The next run with --publish finishes it."


@contextlib.contextmanager
def _marked_unfinished(out: Path) -> Iterator[None]:
    with _marker(out).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
        _marker(out).unlink()


def _marker(out: Path) -> Path:
    return out / STATE / "publishing"


def warn_of_earlier_copies(out: Path) -> None:
    """Says which copies still hold what has just been forgotten or redacted."""
    for place in _read(out).earlier:
        log.warning(
            "An earlier copy in %s was not updated. If it still exists, run with --publish to it.",
            printable(place),
        )


def _read(out: Path) -> _Destinations:
    return state.read_record(_file(out), _STORED, "delete it and run as usual", _Destinations())


def _file(out: Path) -> Path:
    return out / STATE / "published.json"
