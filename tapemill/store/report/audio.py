"""Gives the player audio of its own where a browser would seek to the wrong place in the file.

MP3 and raw AAC have no index, so a browser goes by the bytes, which is right only at a constant
bit rate. The same frames in an MP4 file have an index, and need no encoding.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

from tapemill.disk import atomic_write
from tapemill.hashing import digest
from tapemill.inputs.paths import S3, on_disk
from tapemill.store.tables.rows import Transcript

_TOLERANCE = 0.1  # seconds
_AROUND_SECRETS = 0.5  # seconds
_HEADER_BYTES = 4  # of an MP3 frame. With nothing after them, the frame is silence


def write_audio(transcript: Transcript, page: Path) -> Path | None:
    """Returns the file beside a page that it is to play, if it needs one, and deletes any other."""
    row = transcript.recording
    secrets = [(e.start_time, e.end_time) for e in transcript.regions if e.kind == "redacted"]
    file = page.with_name(f"{page.stem}.{digest(row.content_hash, secrets)[:16]}.m4a")
    for other in set(page.parent.glob(f"{page.stem}.*.m4a")) - {file}:
        other.unlink(missing_ok=True)
    can_copy = row.codec in ("mp3", "mp3float") or (row.codec == "aac" and not secrets)
    if can_copy and not (file.exists() or row.source.startswith(S3)):
        source = Path(on_disk(row.source))
        with contextlib.suppress(
            FileNotFoundError, PermissionError, av.FFmpegError
        ):  # it plays the original then
            if source.stat().st_size == row.size and _seeks_roughly(source):
                with atomic_write(file) as temporary:
                    _remux(source, temporary, secrets)
    return file if file.exists() else None


def _seeks_roughly(source: Path) -> bool:
    with source.open("rb") as file, av.open(file, "r", metadata_errors="ignore") as container:
        if container.format.name not in ("mp3", "aac"):
            return False
        places, times = np.array([(each.pos, time) for each, time in _frames(container)]).T
    by_bytes = np.interp(places, places[[0, -1]], times[[0, -1]])
    return bool(np.abs(by_bytes - times).max() > _TOLERANCE)


def _remux(source: Path, target: Path, secrets: Sequence[tuple[float, float]]) -> None:
    with (
        source.open("rb") as file,
        av.open(file, "r", metadata_errors="ignore") as container,
        target.open("wb") as written,
        av.open(written, "w", "mp4") as copy,
    ):
        stream = copy.add_stream_from_template(container.streams.audio[0])
        for packet, time in _frames(container):
            if any(a - _AROUND_SECRETS < time < b + _AROUND_SECRETS for a, b in secrets):
                packet.update(bytes(packet)[:_HEADER_BYTES].ljust(packet.size, b"\0"))
            packet.stream = stream
            copy.mux(packet)


def _frames(container: av.container.InputContainer) -> Iterator[tuple[Any, float]]:
    for packet in container.demux(container.streams.audio[0]):
        if packet.pts is not None and packet.time_base:
            yield packet, float(packet.pts * packet.time_base)
