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
from tapemill.stages.audio.protocol import HEADER, AudioSelection, MessageType, send
from tapemill.stages.audio.source import ByteSource, open_source


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    devnull = os.open(os.devnull, os.O_WRONLY)
    os.dup2(devnull, 1)  # C libraries would print into the replies
    os.dup2(devnull, 2)
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=read_requests, args=(requests,), daemon=True).start()
    send(replies, MessageType.READY)
    while True:
        path, choice = json.loads(requests.get())
        send(replies, *handle_request(Path(path), choice and AudioSelection(**choice), replies))


def read_requests(requests: SimpleQueue[bytes]) -> None:
    """Queues the requests from stdin, and exits the process when stdin closes.

    It runs in its own thread, so that the parent's death ends this process even if decoding hangs.
    """
    try:
        while header := sys.stdin.buffer.read(HEADER.size):
            _, size = HEADER.unpack(header)
            requests.put(sys.stdin.buffer.read(size))
    finally:
        os._exit(0)


def handle_request(
    path: Path, choice: AudioSelection | None, replies: IO[bytes]
) -> tuple[MessageType, bytes]:
    """Decodes the file, or hashes it if `choice` is None, and returns the final message."""
    try:
        with open_source(path) as source:
            if choice is None:
                return MessageType.HASH, _hash(source, replies)
            flags: set[str] = set()
            decoded = decode(
                source, choice.track, flags, lambda: send(replies, MessageType.SAMPLES)
            )
            info = convert(
                decoded, lambda x: send(replies, MessageType.SAMPLES, x.tobytes()), choice, flags
            )
        return MessageType.INFO, info.to_bytes()
    except SourceError as error:
        return MessageType.SOURCE_ERROR, str(error).encode()
    except RecordingError as error:
        return MessageType.RECORDING_ERROR, str(error).encode()
    except Exception as error:
        message = f"The audio decoder failed ({error!r}). Convert the file to FLAC."
        return MessageType.RECORDING_ERROR, message.encode()


def _hash(source: ByteSource, replies: IO[bytes]) -> bytes:
    hasher = xxhash.xxh3_128()
    while block := source.read(1 << 20):
        hasher.update(block)
        send(replies, MessageType.SAMPLES)  # a heartbeat
    return hasher.hexdigest().encode()


if __name__ == "__main__":
    main()
