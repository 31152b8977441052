"""The decoding process: paths come in on stdin, samples go out on stdout."""

import json
import os
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO

import xxhash

from tapemill.configs.errors import RecordingError, SourceError, is_out_of_memory
from tapemill.stages.audio.convert import convert
from tapemill.stages.audio.decode import decode, holds_audio
from tapemill.stages.audio.packets import track_numbers
from tapemill.stages.audio.protocol import HEADER, AudioSelection, MediaInfo, MessageType, send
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
        path, task = json.loads(requests.get())
        task = task if isinstance(task, str) else AudioSelection(**task)
        send(replies, *handle_request(Path(path), task, replies))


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
    path: Path, task: AudioSelection | str, replies: IO[bytes]
) -> tuple[MessageType, bytes]:
    """Decodes, hashes or probes the file, and returns the final message."""
    heartbeat = partial(send, replies, MessageType.SAMPLES)
    try:
        with open_source(path) as source:
            if isinstance(task, AudioSelection):
                return MessageType.INFO, _decode(source, task, replies).to_bytes()
            if task == "hash":
                return MessageType.ANSWER, _hash(source, replies)
            return MessageType.ANSWER, bytes([holds_audio(source, heartbeat)])
    except SourceError as error:
        return MessageType.SOURCE_ERROR, str(error).encode()
    except RecordingError as error:
        return MessageType.RECORDING_ERROR, str(error).encode()
    except (MemoryError, ImportError, RuntimeError) as error:  # these are no fault of the content
        cause = "ran out of memory" if is_out_of_memory(error) else f"failed ({error!r})"
        return MessageType.SOURCE_ERROR, f"The audio decoder {cause}. Run again.".encode()
    except Exception as error:
        message = f"The audio decoder failed ({error!r}). Convert the file to FLAC."
        return MessageType.RECORDING_ERROR, message.encode()


def _decode(source: ByteSource, choice: AudioSelection, replies: IO[bytes]) -> MediaInfo:
    tracks, flags = list[int](), set[str]()
    if choice.track == "all":
        tracks = track_numbers(source)
        choice = AudioSelection(tracks[choice.channel or 0])
    decoded = decode(source, choice.track, flags, partial(send, replies, MessageType.SAMPLES))
    info = convert(
        decoded, lambda x: send(replies, MessageType.SAMPLES, x.tobytes()), choice, flags
    )
    return replace(info, channels=len(tracks) or info.channels)


def _hash(source: ByteSource, replies: IO[bytes]) -> bytes:
    hasher = xxhash.xxh3_128()
    while block := source.read(1 << 20):
        hasher.update(block)
        send(replies, MessageType.SAMPLES)  # a heartbeat
    return hasher.hexdigest().encode()


if __name__ == "__main__":
    main()
