"""A pool of readers, so that several threads can decode files at once."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from tapemill.stages.audio.protocol import AudioSelection, MediaInfo, Sink
from tapemill.stages.audio.reader import AudioReader

MAX_READERS = 16  # each is a process of some 70 MB


class ReaderPool:
    """Offers the methods of `AudioReader` to any number of threads."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._idle = timeout, list[AudioReader]()
        self._semaphore, self._lock = threading.Semaphore(MAX_READERS), threading.Lock()

    def read(self, path: Path, sink: Sink, choice: AudioSelection) -> MediaInfo:
        with self._borrow() as reader:
            return reader.read(path, sink, choice)

    def hash(self, path: Path) -> str:
        with self._borrow() as reader:
            return reader.hash(path)

    def probe(self, path: Path) -> bool:
        with self._borrow() as reader:
            return reader.probe(path)

    def start(self) -> None:
        with self._borrow() as reader:
            reader.start()

    def close(self, keep: int = 0) -> None:
        """Stops the processes of all idle readers but `keep`."""
        with self._lock:
            self._idle, spare = self._idle[:keep], self._idle[keep:]
        for reader in spare:
            reader.close()

    @contextlib.contextmanager
    def _borrow(self) -> Iterator[AudioReader]:
        with self._semaphore:
            with self._lock:
                reader = self._idle.pop() if self._idle else AudioReader(self._timeout)
            try:
                yield reader
            finally:
                with self._lock:
                    self._idle.append(reader)
