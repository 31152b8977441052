"""Reads recordings through a child process, so that a decoder's crash or hang fails only one."""

import json
import math
import os
import resource
import selectors
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np

from tapemill.configs.errors import RecordingError, RunError, SourceError
from tapemill.stages.audio.protocol import (
    HEADER,
    AudioSelection,
    MediaInfo,
    MessageType,
    Sink,
    send,
)
from tapemill.threads import raise_if_cancelled

START_TIMEOUT = 120.0  # seconds
_STEP = 0.2
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)


class DecoderCrashError(RecordingError):
    """The decoder crashed. The content is to blame only if that happens again."""


class AudioReader:
    """Decodes files in one child process, which it reuses. It is not thread-safe.

    A recording fails when the child gives no output for `timeout` seconds.
    """

    def __init__(self, timeout: float = 120.0) -> None:
        self._timeout = timeout
        self._child: _DecoderProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def read(self, path: Path, sink: Sink, choice: AudioSelection | None = None) -> MediaInfo:
        """Passes the samples to `sink` in blocks, which it may keep.

        An error can still be raised after some blocks were passed.
        """
        return MediaInfo.from_bytes(self._request(path, choice or AudioSelection(), sink))

    def hash(self, path: Path) -> str:
        """Hashes the file's bytes. The child reads them, as a dead share can hang a read."""
        try:
            return self._request(path, "hash", lambda _: None).decode()
        except DecoderCrashError as error:  # nothing was decoded, so the content is not to blame
            raise SourceError("The audio decoder crashed before decoding. Run again.") from error

    def probe(self, path: Path) -> bool:
        """Says whether the file holds audio, from its first seconds."""
        with suppress(DecoderCrashError):
            return any(self._request(path, "probe", lambda _: None))
        return any(self._request(path, "probe", lambda _: None))

    def _request(self, path: Path, choice: AudioSelection | str, sink: Sink) -> bytearray:
        try:
            child = self.start()
            child.wait_until_ready()
            child.request(path, choice)
            kind, payload = child.receive(self._timeout)
            while kind is MessageType.SAMPLES:
                if payload:  # an empty one is a heartbeat
                    sink(np.frombuffer(payload, np.float32))
                kind, payload = child.receive(self._timeout)
        except BaseException:
            self.close()  # the child is dead, stuck, or still decoding an abandoned file
            raise
        if kind in (MessageType.INFO, MessageType.ANSWER):
            return payload
        raise (SourceError if kind is MessageType.SOURCE_ERROR else RecordingError)(
            payload.decode()
        )

    def start(self) -> "_DecoderProcess":
        """Starts the child if needed, without waiting, so that its start-up overlaps other work."""
        if self._child is None or (self._child.ready and self._child.process.poll() is not None):
            self.close()
            self._child = _DecoderProcess()
        return self._child


class _DecoderProcess:
    def __init__(self) -> None:
        try:
            self.process = subprocess.Popen(
                # -P keeps the working directory off the module path.
                [sys.executable, "-P", "-m", "tapemill.stages.audio.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise RunError(f"The audio decoder could not be started: {error}.") from error
        stdin, stdout, stderr = self.process.stdin, self.process.stdout, self.process.stderr
        assert stdin is not None and stdout is not None and stderr is not None  # noqa: PT018
        self._requests, self._replies, self._stderr = stdin, stdout, stderr
        self._selector = selectors.DefaultSelector()
        self._selector.register(stdout, selectors.EVENT_READ)
        self.ready = False

    def wait_until_ready(self) -> None:
        if self.ready:
            return
        try:
            self.receive(START_TIMEOUT)
            self.ready = True
        except RecordingError:  # no recording is to blame yet
            self.process.kill()
            lines = self._stderr.read().decode(errors="replace").splitlines() or ["no answer"]
            raise RunError(
                f"The audio decoder did not start ({lines[-1]}). Check that there is memory to "
                "spare, or reinstall av, soundfile and soxr."
            ) from None

    def request(self, path: Path, task: AudioSelection | str) -> None:
        request = json.dumps(
            [str(path.absolute()), task if isinstance(task, str) else asdict(task)]
        )
        with suppress(BrokenPipeError):  # `receive` reports the death
            send(self._requests, MessageType.REQUEST, request.encode())

    def receive(self, timeout: float) -> tuple[MessageType, bytearray]:
        kind, size = HEADER.unpack(self._read_exactly(HEADER.size, timeout))
        return MessageType(kind), self._read_exactly(size, timeout)

    def stop(self) -> None:
        self.process.kill()
        self._selector.close()
        for pipe in self._requests, self._replies, self._stderr:
            with suppress(BrokenPipeError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):  # a dead network mount can delay even a kill
            self.process.wait(5)

    def _has_output(self, timeout: float) -> bool:
        """Waits for output in short steps, as Ctrl-C does not interrupt this thread.

        It counts steps and not the clock, which runs on while the whole run is suspended.
        """
        for _ in range(math.ceil(timeout / _STEP)):
            raise_if_cancelled()
            if self._selector.select(_STEP):
                return True
        return bool(self._selector.select(_STEP))

    def _read_exactly(self, size: int, timeout: float) -> bytearray:
        received = bytearray()
        while len(received) < size:
            if not self._has_output(timeout):
                raise SourceError(
                    f"Reading gave nothing for {timeout:g} s. "
                    "Check that the file's drive or share responds, then run again."
                )
            if not (more := os.read(self._replies.fileno(), size - len(received))):
                # Under a limit on memory, libraries crash where they cannot allocate.
                limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
                if -self.process.wait() not in _CRASHES or limited:
                    raise SourceError(
                        "The audio decoder was killed, perhaps for lack of memory. Run again."
                    )
                raise DecoderCrashError(
                    "The audio decoder crashed on this file. Convert it to FLAC with another tool."
                )
            received += more
        return received
