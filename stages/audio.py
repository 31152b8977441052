"""Stage 1. From a recording's file: the hash of its content, and its 16 kHz mono samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import xxhash
from numpy.typing import NDArray

from tapemill.configs.errors import RecordingError, RunError, SourceError
from tapemill.stages.cache import digest
from tapemill.stages.job import Job
from tapemill.stages.media import MediaInfo
from tapemill.stages.media.source import open_source
from tapemill.stages.nouns import LostSourceError, Recording, Span

VERSION = 1
BLOCK = 1 << 18  # samples stored together

Samples = NDArray[np.float32]


def key(recording: Recording) -> str:
    return digest("audio", VERSION, recording.content_hash)


def run(job: Job, recordings: Sequence[Recording]) -> list[Recording]:
    """Gives the recordings with their hashes. One that cannot be read joins the job's failures."""
    hashed = []
    for recording in recordings:
        try:
            if recording.content_hash is None or "audio" in job.redo:
                recording = replace(recording, content_hash=content_hash(recording))
            if job.cache.read("audio", key(recording), MediaInfo) is None:
                _compute(job, recording)
        except RecordingError as error:
            job.failures[recording.path] = error
        hashed.append(recording)
    return hashed


def content_hash(recording: Recording) -> str:
    hashed = xxhash.xxh3_128()
    with open_source(recording.source) as source:
        while block := source.read(1 << 20):
            hashed.update(block)
    _check_unchanged(recording)
    return hashed.hexdigest()


def info(job: Job, recording: Recording) -> MediaInfo:
    return job.cache.read("audio", key(recording), MediaInfo) or _recompute(job, recording)


def samples(job: Job, recording: Recording, spans: Sequence[Span]) -> Samples:
    """These parts of the recording, joined."""
    parts = []
    for start, end in spans:
        numbers = range(start // BLOCK, (end - 1) // BLOCK + 1)
        if (found := job.cache.read_blocks("samples", key(recording), numbers)) is None:
            _recompute(job, recording, numbers)
            found = job.cache.read_blocks("samples", key(recording), numbers)
        if found is None:
            raise RunError(
                f"The cache in {job.cache.folder} does not give back what was just written to it. "
                "Check that nothing else empties it, or give --cache another folder."
            )
        for number, block in zip(numbers, found, strict=True):
            parts.append(block[max(start - number * BLOCK, 0) : end - number * BLOCK])
    return np.concatenate(parts)


def blocks(job: Job, recording: Recording) -> Iterator[Samples]:
    length = info(job, recording).samples
    for start in range(0, length, BLOCK):
        yield samples(job, recording, [(start, min(start + BLOCK, length))])


def _recompute(job: Job, recording: Recording, needed: Sequence[int] = ()) -> MediaInfo:
    with job.reading:
        known = job.cache.read("audio", key(recording), MediaInfo)
        if known and job.cache.read_blocks("samples", key(recording), needed) is not None:
            return known  # another thread got here first
        try:
            return _compute(job, recording)
        except RecordingError as error:
            raise LostSourceError(recording.path, str(error)) from error


def _compute(job: Job, recording: Recording) -> MediaInfo:
    with job.cache.block_writer("samples", key(recording), np.float32) as append:
        regular = _RegularBlocks(append)
        try:
            found = job.reader.read(recording.source, regular.add)
        except RecordingError:
            _check_unchanged(recording)  # half a file is no reason to give up on the whole one
            raise
        regular.finish()
        _check_unchanged(recording)
    job.cache.write("audio", key(recording), found)
    job.tally.computed("audio", recording.path)
    return found


def _check_unchanged(recording: Recording) -> None:
    with open_source(recording.source):
        now = recording.source.stat()
    if (now.st_size, now.st_mtime_ns) != (recording.size, recording.mtime_ns):
        raise SourceError("The file changed while it was read. Run again once it is complete.")


class _RegularBlocks:
    """Passes samples on in blocks of one size, so that a time tells which block holds it."""

    def __init__(self, append: Callable[[Samples], None]) -> None:
        self._append, self._held = append, np.zeros(0, np.float32)

    def add(self, more: Samples) -> None:
        self._held = np.concatenate([self._held, more])
        while len(self._held) >= BLOCK:
            self._append(self._held[:BLOCK])
            self._held = self._held[BLOCK:]

    def finish(self) -> None:
        if len(self._held):
            self._append(self._held)
