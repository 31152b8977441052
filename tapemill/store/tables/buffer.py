"""Gathers rows into few commits, as a commit rewrites the whole of every part that it touches."""

import contextlib
import threading
import time
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, cast

from tapemill.configs.errors import TapemillError
from tapemill.store.tables.folder import PART_SECONDS, OutputFolder, RecordingEntry
from tapemill.store.tables.rows import Transcript

HOLD_SECONDS = 50.0  # with the commit's own time, a crash loses at most a minute's rows
_MOST_HELD = 2 * PART_SECONDS  # of audio, which bounds the memory


@dataclass
class _Batch:
    """The rows that wait for one part, or for whichever part new recordings go to."""

    since: float = field(default_factory=time.monotonic)
    transcripts: dict[str, Transcript] = field(default_factory=dict)


class CommitBuffer:
    """Holds a part's rows until the last of the `expected` paths in it has come, or time is up.

    A thread commits overdue rows while the run is busy, so hold `lock` to use the folder in any
    other way. `commit` is called with the transcripts that are due, and must store them there.
    """

    def __init__(
        self,
        folder: OutputFolder,
        expected: Iterable[str],
        commit: Callable[[Sequence[Transcript]], None],
    ) -> None:
        self._folder, self._store, self._stored = folder, commit, folder.entries()
        self._awaited: dict[int | None, set[str]] = defaultdict(set)
        for path in expected:
            self._awaited[folder.part(path)].add(path)
        self._batches: dict[int | None, _Batch] = defaultdict(_Batch)
        self._held: dict[str, RecordingEntry] = {}
        # Every recording by its path, as the folder will have it once all is committed.
        self.entries: Mapping[str, RecordingEntry] = ChainMap(
            self._held, cast(dict[str, RecordingEntry], self._stored)
        )
        self.lock, self._closed = threading.Lock(), threading.Event()
        self._timer = threading.Thread(target=self._commit_in_time, daemon=True)
        self._error: Exception | None = None  # of that thread

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """Commits all that is held, also after an error. The first error is the one to report."""
        self._closed.set()
        self._timer.join()
        with contextlib.suppress(*[TapemillError] if kind else []):
            self._commit(list(self._batches))
            self._raise_timers_error()

    def add(self, transcripts: Sequence[Transcript]) -> None:
        with self.lock:
            for transcript in transcripts:
                row = transcript.recording
                self._batch_of(row.path).transcripts[row.path] = transcript
                self._held[row.path] = RecordingEntry.of(row)
            self._raise_timers_error()
            too_much = sum(entry.duration or 0 for entry in self._held.values()) > _MOST_HELD
            self._commit([part for part in self._batches if too_much or self._is_due(part)])

    def transcripts(self, paths: Collection[str]) -> dict[str, Transcript]:
        """Returns the latest rows of these recordings, by path."""
        with self.lock:
            found = self._folder.transcripts([path for path in paths if path not in self._held])
            for batch in self._batches.values():
                found |= {
                    path: batch.transcripts[path] for path in batch.transcripts.keys() & paths
                }
            return found

    def _batch_of(self, path: str) -> _Batch:
        part = self._folder.part(path)
        self._awaited[part].discard(path)
        return self._batches[part]

    def _is_due(self, part: int | None) -> bool:
        """New recordings are also due once they would double the part that they go to."""
        doubles = part is None and len(self._batches[part].transcripts) >= self._folder.filling()
        return doubles or not self._awaited[part] or self._is_overdue(part)

    def _is_overdue(self, part: int | None) -> bool:
        return time.monotonic() - self._batches[part].since >= HOLD_SECONDS

    def _commit(self, parts: Sequence[int | None]) -> None:
        transcripts = [each for part in parts for each in self._batches[part].transcripts.values()]
        if transcripts:
            self._store(transcripts)
        for part in parts:
            for path in self._batches.pop(part).transcripts:
                self._held.pop(path, None)

    def _commit_in_time(self) -> None:
        while not self._closed.wait(max(HOLD_SECONDS / 50, 0.01)) and not self._error:
            with self.lock:
                try:
                    self._commit([part for part in self._batches if self._is_overdue(part)])
                except Exception as error:
                    self._error = error

    def _raise_timers_error(self) -> None:
        if self._error:
            raise self._error
