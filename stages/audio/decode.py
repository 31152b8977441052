"""Chooses the decoder by content: soundfile for WAV, FLAC and AIFF, PyAV for the rest."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace

import soundfile

from tapemill.stages.audio.links import split_chain
from tapemill.stages.audio.packets import decode_packets, header_layout, id3_size
from tapemill.stages.audio.source import ByteSource
from tapemill.stages.audio.timeline import DecodedAudio, Silence, fill_gaps
from tapemill.stages.audio.wav import check_header

# soundfile would accept MP3 and Ogg too, and stop early in them without an error.
SOUNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC")
BLOCK = 1 << 18  # samples, all channels together
PROBED_SECONDS, SHORTEST_SECONDS = 2.0, 0.25  # of a file whose extension is unknown


def decode(
    source: ByteSource, track: int | str | None, flags: set[str], heartbeat: Callable[[], None]
) -> Iterator[DecodedAudio | Silence]:
    """Yields the track's audio, with silence where it has gaps or damage.

    Problems with the file are added to `flags`. `heartbeat` is called during long work that yields
    nothing.
    """
    frames_read = 0  # frames
    if (tag := id3_size(source)) and source.read_at(tag, 4) == b"RIFF":  # a tagger took it for MP3
        source = source.part(tag, source.size)
    header = check_header(source)
    if header.truncated or header.unfinished:
        flags.add("truncated" if header.truncated else "unfinished_header")
    use_soundfile = source.read_at(0, 4) in SOUNDFILE_MAGIC and not header.unfinished
    if use_soundfile and (not track or isinstance(track, str)):
        frames_read, finished = yield from _decode_with_soundfile(source)
        if finished:
            return
    for block in fill_gaps(decode_packets(split_chain(source, heartbeat), track, flags, heartbeat)):
        if frames_read and isinstance(block, DecodedAudio):  # take over where soundfile gave up
            skip = min(frames_read, len(block.samples))
            block = replace(block, samples=block.samples[skip:])
            frames_read -= skip
        yield block


def holds_audio(source: ByteSource, heartbeat: Callable[[], None]) -> bool:
    """Says whether the file starts with undamaged audio. FFmpeg sees MP3 frames in many things."""
    seconds = 0.0
    for block in decode(source, 0, set(), heartbeat):
        if isinstance(block, DecodedAudio):
            seconds += block.seconds
        elif block.damaged:
            return False
        if seconds >= PROBED_SECONDS:
            break
    return seconds >= SHORTEST_SECONDS


def _decode_with_soundfile(source: ByteSource) -> Generator[DecodedAudio, None, tuple[int, bool]]:
    """Yields audio, then returns the number of frames read and whether that was the whole file."""
    frames_read = 0
    # Its callbacks raise MemoryError where memory may not be both writable and executable.
    with suppress(soundfile.SoundFileError, MemoryError), soundfile.SoundFile(source) as file:
        if not file.subtype.startswith("MPEG"):
            codec = "flac" if file.format == "FLAC" else file.subtype.lower()
            layout = header_layout(source) if file.channels > 2 else ()
            while len(block := file.read(BLOCK // file.channels, "float32", always_2d=True)):
                yield DecodedAudio(block, file.samplerate, codec, layout=layout)
                frames_read += len(block)
            joined = codec == "flac" and source.position < source.size
            return frames_read, 0 < frames_read == file.frames and not joined
    return frames_read, False
