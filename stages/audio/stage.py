"""The `audio` stage decodes each channel of a recording's file into samples at 16 kHz."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.errors import NO_ROOM, RecordingError, SourceError
from tapemill.inputs.reading import check_unchanged, refreshed
from tapemill.runtime.context import RunContext
from tapemill.runtime.runner import lost_entry
from tapemill.runtime.stage import Results, SourceStage
from tapemill.runtime.storage import ArrayStorage, RecordStorage
from tapemill.stages.audio import AudioSelection, MediaInfo, ReaderPool
from tapemill.stages.audio.reader import DecoderCrashError
from tapemill.threads import raise_if_cancelled
from tapemill.types import SAMPLE_RATE, Recording, Span

BLOCK = 1 << 18  # samples stored together
SAMPLES = ArrayStorage("samples", rank=20, bulky=True)

_BYTES_A_READER = 4 << 20  # less is read sooner than another process starts
_BLOCKS_THAT_SHOW_ROOM = 2

# Two threads that miss the same samples decode them once. Contents share these by their hash.
_RECOMPUTING = [threading.Lock() for _ in range(256)]

Samples = NDArray[np.float32]


class AudioStage(SourceStage[MediaInfo]):
    name = "audio"
    version = 4
    unit = Recording
    settings = ("audio.track",)
    storage = RecordStorage("audio", rank=60, record=MediaInfo, attachments=(SAMPLES,))

    def fingerprint(self, context: RunContext, recording: Recording) -> object:
        return recording.channel, context.settings_of(recording).audio.split

    def select(self, context: RunContext, recording: Recording) -> Sequence[Recording]:
        """Returns the channels to transcribe. Decoding the first tells how many there are."""
        chosen = context.settings_of(recording).audio
        if not chosen.split:
            number = chosen.channels if isinstance(chosen.channels, int) else None
            return [replace(recording, channel=number)]
        info = context.peek(self, replace(recording, channel=0))
        return [replace(recording, channel=n) for n in range(info.channels if info else 1)]

    def compute(
        self,
        context: RunContext,
        channels: Sequence[Recording],
        results: Results[Recording, MediaInfo],
    ) -> None:
        results.map(partial(_decode, context), channels, _reader_count(context, channels))
        readers(context).close(keep=1)

    def identify(self, context: RunContext, recordings: Sequence[Recording]) -> list[Recording]:
        found = {recording.path: recording for recording in recordings}

        def identify_one(recording: Recording) -> None:
            try:
                found[recording.path] = recording = refreshed(context.filesystem, recording)
                if recording.content_hash is None or self in context.selection.redo:
                    found[recording.path] = hashed(context, recording)
                    check_unchanged(context.filesystem, recording)
            except RecordingError as error:
                context.failures[recording.path] = error

        context.map(identify_one, recordings, _reader_count(context, recordings))
        return list(found.values())

    def seconds(self, context: RunContext, recording: Recording) -> float:
        """Returns the length of the longest channel, as tracks may differ."""
        channels = all_channels(context, recording)
        return max(context.get(self, channel).samples for channel in channels) / SAMPLE_RATE


AUDIO = AudioStage()


def hashed(context: RunContext, recording: Recording) -> Recording:
    """Returns the recording with the hash of its file's bytes."""
    file = context.downloads.local_file(recording, shared=True)
    return replace(recording, content_hash=readers(context).hash(file))


def readers(context: RunContext) -> ReaderPool:
    return context.resource(_start_readers)


def all_channels(context: RunContext, recording: Recording) -> Sequence[Recording]:
    """Returns every channel to transcribe, even if the cache has lost how many there are."""
    context.get(AUDIO, context.channels(recording)[0])
    return context.channels(recording)


def samples(context: RunContext, channel: Recording, spans: Sequence[Span]) -> Samples:
    """Returns these spans of a channel, joined, and brought to a usual level if far from one."""
    parts = []
    for start, end in spans:
        numbers = range(start // BLOCK, (end - 1) // BLOCK + 1)
        for number, block in zip(numbers, _read_blocks(context, channel, numbers), strict=True):
            parts.append(block[max(start - number * BLOCK, 0) : end - number * BLOCK])
    joined: Samples = np.concatenate(parts)
    info = context.get(AUDIO, channel)
    if context.settings_of(channel).vad.method == "none" or (info.offset, info.gain) == (0, 1):
        return joined
    # The level is known only at the file's end; correcting it here saves decoding the file twice.
    corrected = (joined - np.float32(info.offset)) * np.float32(info.gain)
    return corrected.clip(-1, 1)  # a click that the gain ignored would swamp the log-mel


def blocks(context: RunContext, channel: Recording) -> Iterator[Samples]:
    """Yields all samples of a channel, a few seconds at a time."""
    length = context.get(AUDIO, channel).samples
    for start in range(0, length, BLOCK):
        raise_if_cancelled()
        yield samples(context, channel, [(start, min(start + BLOCK, length))])


def _start_readers(context: RunContext) -> ReaderPool:
    return ReaderPool(context.settings.audio.timeout)


def _reader_count(context: RunContext, recordings: Sequence[Recording]) -> int:
    size = sum(recording.size or 0 for recording in recordings)
    return min(context.threads, 1 + size // _BYTES_A_READER)


def _decode(context: RunContext, channel: Recording) -> MediaInfo:
    with contextlib.suppress(DecoderCrashError):
        return _decode_once(context, channel)
    return _decode_once(context, channel)


def _decode_once(context: RunContext, channel: Recording) -> MediaInfo:
    chosen, file = context.settings_of(channel).audio, context.downloads.local_file(channel)
    choice = AudioSelection(chosen.track, channel.channel, isolated=chosen.split)
    with SAMPLES.block_writer(context.cache, context.key(AUDIO, channel), np.float32) as append:
        regular = _RegularBlocks(append)
        try:
            info = readers(context).read(file, regular.add, choice)
        except RecordingError:
            check_unchanged(context.filesystem, channel)  # half a file says nothing of the whole
            raise
        except OSError as error:
            # Shorter recordings still fit, so this one must not stop the run at the same place
            # every night.
            if error.errno in NO_ROOM and regular.blocks > _BLOCKS_THAT_SHOW_ROOM:
                raise SourceError(
                    f"Its samples do not fit in {context.cache.folder} ({error.strerror}). An hour "
                    "takes 230 MB. Free some space, lower cache.limit or move --cache."
                ) from error
            raise
        regular.finish()
        check_unchanged(context.filesystem, channel)
    return info


def _read_blocks(context: RunContext, channel: Recording, numbers: range) -> list[Samples]:
    read = partial(SAMPLES.read_blocks, context.cache, context.key(AUDIO, channel), numbers)
    if (found := read()) is None:
        with _RECOMPUTING[hash(channel.owner) % len(_RECOMPUTING)]:
            if (found := read()) is None:
                context.recompute(AUDIO, channel)
                found = read()
    if found is None:
        raise lost_entry(context)
    return found


class _RegularBlocks:
    """Passes samples on in blocks of one size, so that a time tells which block holds it."""

    def __init__(self, append: Callable[[Samples], None]) -> None:
        self._append, self._held = append, np.zeros(0, np.float32)
        self.blocks = 0  # that were passed on

    def add(self, more: Samples) -> None:
        self._held = np.concatenate([self._held, more])
        while len(self._held) >= BLOCK:
            self._append(self._held[:BLOCK])
            self._held = self._held[BLOCK:]
            self.blocks += 1

    def finish(self) -> None:
        if len(self._held):
            self._append(self._held)
