"""The decoding process: paths come in on stdin, samples go out on stdout."""

import json
import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import IO

import xxhash

from tapemill.configs.errors import RecordingError, SourceError
from tapemill.stages.audio.convert import convert
from tapemill.stages.audio.decode import decode
from tapemill.stages.audio.protocol import HEADER, Choice, Kind, send
from tapemill.stages.audio.source import Source, open_source


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)  # C libraries print as they please
    os.dup2(nowhere, 2)
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=listen, args=(requests,), daemon=True).start()
    send(replies, Kind.READY)
    while True:
        path, choice = json.loads(requests.get())
        send(replies, *answer(Path(path), choice and Choice(**choice), replies))


def listen(requests: SimpleQueue[bytes]) -> None:
    """A thread of its own, so that the parent's death ends even a process that hangs in a file."""
    try:
        while header := sys.stdin.buffer.read(HEADER.size):
            _, size = HEADER.unpack(header)
            requests.put(sys.stdin.buffer.read(size))
    finally:
        os._exit(0)


def answer(path: Path, choice: Choice | None, replies: IO[bytes]) -> tuple[Kind, bytes]:
    try:
        with open_source(path) as source:
            if choice is None:
                return Kind.HASH, _hash(source, replies)
            flags: set[str] = set()
            pieces = decode(source, choice.track, flags, lambda: send(replies, Kind.SAMPLES))
            info = convert(
                pieces, lambda x: send(replies, Kind.SAMPLES, x.tobytes()), choice, flags
            )
        return Kind.INFO, info.to_bytes()
    except SourceError as error:
        return Kind.SOURCE_ERROR, str(error).encode()
    except RecordingError as error:
        return Kind.RECORDING_ERROR, str(error).encode()
    except Exception as error:
        message = f"The audio decoder failed ({error!r}). Convert the file to FLAC."
        return Kind.RECORDING_ERROR, message.encode()


def _hash(source: Source, replies: IO[bytes]) -> bytes:
    hashed = xxhash.xxh3_128()
    while block := source.read(1 << 20):
        hashed.update(block)
        send(replies, Kind.SAMPLES)  # a sign of life
    return hashed.hexdigest().encode()


if __name__ == "__main__":
    main()
