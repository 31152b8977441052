"""The decoding process: paths come in on stdin, samples go out on stdout."""

import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from tapemill.configs.errors import RecordingError, SourceError
from tapemill.stages.media.convert import convert
from tapemill.stages.media.decode import decode
from tapemill.stages.media.protocol import HEADER, Kind, send
from tapemill.stages.media.source import open_source


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)  # C libraries print as they please
    os.dup2(nowhere, 2)
    paths: SimpleQueue[Path] = SimpleQueue()
    threading.Thread(target=listen, args=(paths,), daemon=True).start()
    send(replies, Kind.READY)
    while True:
        send(replies, *answer(paths.get(), replies))


def listen(paths: SimpleQueue[Path]) -> None:
    """A thread of its own, so that the parent's death ends even a process that hangs in a file."""
    try:
        while header := sys.stdin.buffer.read(HEADER.size):
            _, size = HEADER.unpack(header)
            paths.put(Path(os.fsdecode(sys.stdin.buffer.read(size))))
    finally:
        os._exit(0)


def answer(path: Path, replies: IO[bytes]) -> tuple[Kind, bytes]:
    try:
        with open_source(path) as source:
            info = convert(decode(source), lambda x: send(replies, Kind.SAMPLES, x.tobytes()))
        return Kind.INFO, info.to_bytes()
    except SourceError as error:
        return Kind.SOURCE_ERROR, str(error).encode()
    except RecordingError as error:
        return Kind.RECORDING_ERROR, str(error).encode()
    except Exception as error:
        message = f"The audio decoder failed ({error!r}). Convert the file to FLAC."
        return Kind.RECORDING_ERROR, message.encode()


if __name__ == "__main__":
    main()
