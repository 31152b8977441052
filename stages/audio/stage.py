"""Stage 1. From a recording's file: the hash of its content, and its samples at 16 kHz."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.errors import RecordingError, RunError
from tapemill.inputs.reading import check_unchanged, local_file, refreshed
from tapemill.model.engine import Result
from tapemill.model.threads import raise_if_cancelled
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import Choice, MediaInfo
from tapemill.types import LostSourceError, Recording, Span

VERSION = 3
BLOCK = 1 << 18  # samples stored together
_BYTES_A_READER = 4 << 20  # less is read sooner than another process starts

Samples = NDArray[np.float32]


def key(context: RunContext, recording: Recording) -> str:
    """From here on, a recording is one of those that `channels` gives."""
    return owned(recording.content_hash, "audio", VERSION, astuple(_choice(context, recording)))


def run(context: RunContext, recordings: Sequence[Recording]) -> list[Recording]:
    """Gives the recordings with their hashes, less those whose rows the output has already.

    One that cannot be read joins the job's failures.
    """
    numbers, found = iter(range(len(recordings))), dict[int, tuple[Recording, bool]]()

    def work(_: int) -> None:
        for number in numbers:  # shared, so each thread takes the next that is free
            found[number] = _read(context, recordings[number])

    size = sum(recording.size or 0 for recording in recordings)
    context.team.map(
        work, range(min(context.threads, len(recordings), 1 + size // _BYTES_A_READER))
    )
    context.reader.close(keep=1)
    ordered = [found[number] for number in range(len(recordings))]
    context.output.reuse([recording for recording, known in ordered if known])
    return [recording for recording, known in ordered if not known]


def _read(context: RunContext, recording: Recording) -> tuple[Recording, bool]:
    """With its hash, and whether the output knows it."""
    try:
        with contextlib.ExitStack() as stack:
            recording = refreshed(context.filesystem, recording)
            file = None
            if recording.content_hash is None or "audio" in context.redo:
                file = stack.enter_context(local_file(context.filesystem, context.cache, recording))
                recording = replace(recording, content_hash=context.reader.hash(file))
                check_unchanged(context.filesystem, recording)
            if context.output.knows(recording):
                return recording, True
            stack.enter_context(context.guard(recording))
            for channel in channels(context, recording):
                if stored(context, channel) is None:
                    file = file or stack.enter_context(
                        local_file(context.filesystem, context.cache, recording)
                    )
                    _compute(context, channel, file)
    except RecordingError as error:
        context.failures[recording.path] = error
    return recording, False


def for_each_channel(
    context: RunContext,
    recordings: Sequence[Recording],
    work: Callable[[RunContext, Recording], Result],
) -> list[Result]:
    """On all threads, with the results in order."""

    def one(recording: Recording) -> list[Result]:
        with context.guard(recording):
            return [work(context, channel) for channel in channels(context, recording)]

    return [result for results in context.team.map(one, recordings) for result in results]


def channels(context: RunContext, recording: Recording) -> Iterator[Recording]:
    """A copy for each channel that is transcribed. The first tells how many there are."""
    yield (first := first_channel(context, recording))
    if context.settings_of(recording).audio.split:
        yield from (
            replace(recording, channel=number) for number in range(1, info(context, first).channels)
        )


def first_channel(context: RunContext, recording: Recording) -> Recording:
    chosen = context.settings_of(recording).audio
    number = chosen.channels if isinstance(chosen.channels, int) else 0 if chosen.split else None
    return replace(recording, channel=number)


def stored(context: RunContext, recording: Recording) -> MediaInfo | None:
    return context.cache.read("audio", key(context, recording), MediaInfo)


def info(context: RunContext, recording: Recording) -> MediaInfo:
    return stored(context, recording) or _recompute(context, recording)


def samples(context: RunContext, recording: Recording, spans: Sequence[Span]) -> Samples:
    """These parts of the recording, joined, and brought to a usual level if it is far from one."""
    parts = []
    for start, end in spans:
        numbers = range(start // BLOCK, (end - 1) // BLOCK + 1)
        if (
            found := context.cache.read_blocks("samples", key(context, recording), numbers)
        ) is None:
            _recompute(context, recording, numbers)
            found = context.cache.read_blocks("samples", key(context, recording), numbers)
        if found is None:
            raise RunError(
                f"The cache in {context.cache.folder} lost what was just written to it. "
                "Check that nothing else empties it, or give --cache another folder."
            )
        for number, block in zip(numbers, found, strict=True):
            parts.append(block[max(start - number * BLOCK, 0) : end - number * BLOCK])
    joined: Samples = np.concatenate(parts)
    measured = info(context, recording)
    if context.settings.vad.method == "none" or (measured.offset, measured.gain) == (0, 1):
        return joined
    # The level is known only at the file's end; correcting it here saves decoding the file twice.
    corrected = (joined - np.float32(measured.offset)) * np.float32(measured.gain)
    return corrected.clip(-1, 1)  # a click that the gain ignored would swamp the log-mel


def blocks(context: RunContext, recording: Recording) -> Iterator[Samples]:
    length = info(context, recording).samples
    for start in range(0, length, BLOCK):
        raise_if_cancelled()
        yield samples(context, recording, [(start, min(start + BLOCK, length))])


def _choice(context: RunContext, recording: Recording) -> Choice:
    chosen = context.settings_of(recording).audio
    return Choice(chosen.track, recording.channel, isolated=chosen.split)


def _recompute(context: RunContext, recording: Recording, needed: Sequence[int] = ()) -> MediaInfo:
    with context.guard(recording):
        known = stored(context, recording)
        if (
            known
            and context.cache.read_blocks("samples", key(context, recording), needed) is not None
        ):
            return known  # another thread got here first
        try:
            with local_file(context.filesystem, context.cache, recording) as file:
                return _compute(context, recording, file)
        except RecordingError as error:
            raise LostSourceError(recording.path, error) from error


def _compute(context: RunContext, recording: Recording, file: Path) -> MediaInfo:
    with context.cache.block_writer("samples", key(context, recording), np.float32) as append:
        regular = _RegularBlocks(append)
        try:
            found = context.reader.read(file, regular.add, _choice(context, recording))
        except RecordingError:
            check_unchanged(
                context.filesystem, recording
            )  # half a file says nothing of the whole one
            raise
        regular.finish()
        check_unchanged(context.filesystem, recording)
    context.cache.write("audio", key(context, recording), found)
    context.stats.computed("audio", recording.path)
    return found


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
