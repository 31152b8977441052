"""Has FFmpeg judge the files whose extension says nothing, and remembers which it turned down."""

import contextlib
from collections.abc import Sequence

from tapemill.configs.errors import RecordingError, SourceError
from tapemill.hashing import digest
from tapemill.inputs.discovery import NOT_MEDIA, Listing, has_media_extension
from tapemill.inputs.paths import S3
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import readers
from tapemill.store.catalogue import Catalogue, index_file
from tapemill.store.tables.commits import Files
from tapemill.types import Recording

_INDEX, _MOST_EARLIER = "not-media", 10**5


def judge(
    context: RunContext, listing: Listing, catalogue: Catalogue
) -> tuple[list[Recording], list[str]]:
    """Returns the listed files that are recordings, and a stamp for each that is known not to be.

    A file with one of the stamps in the output folder is not opened again until it changes.
    """
    known, recordings, stamps = set(catalogue.read_index(_INDEX) or ()), [], []
    for each in listing.recordings:
        if (
            has_media_extension(each.path)
            or each.path in catalogue.stored
            or each.source in listing.inputs
        ):
            recordings.append(each)
            continue
        stamp = digest(each.path, each.size, each.mtime_ns)[:16]
        holds_audio = False if stamp in known else _holds_audio(context, each)
        if holds_audio:
            recordings.append(each)
        elif holds_audio is None:
            listing.skip(each.source, "not read, and of an unknown type")
        else:
            listing.skip(each.source, NOT_MEDIA)
            stamps.append(stamp)
    return recordings, stamps


def remembered(catalogue: Catalogue, stamps: Sequence[str]) -> Files:
    """Returns what to commit to add to the stamps, as another run may have other inputs."""
    if not set(stamps) - set(before := catalogue.read_index(_INDEX) or ()):
        return {}
    return index_file(
        _INDEX, list(dict.fromkeys([*stamps, *before]))[: len(stamps) + _MOST_EARLIER]
    )


def _holds_audio(context: RunContext, file: Recording) -> bool | None:
    """Returns None if the file cannot be read now. A dry run downloads nothing."""
    if context.cache.read_only and file.source.startswith(S3):
        return None
    try:
        with contextlib.suppress(SourceError):
            return readers(context).probe(context.downloads.local_file(file))
    except RecordingError:
        return False
    finally:
        context.downloads.release([file.source])
    return None
