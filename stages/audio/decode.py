"""Chooses the decoder by content: soundfile for WAV, FLAC and AIFF, PyAV for the rest."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace

import soundfile

from tapemill.stages.audio.ogg import links
from tapemill.stages.audio.packets import decode_packets, header_layout, tag_size
from tapemill.stages.audio.source import Source
from tapemill.stages.audio.timeline import Silence, Sound, place
from tapemill.stages.audio.wav import check_sizes

# soundfile would accept MP3 and Ogg too, and stop early in them without an error.
SOUNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC")
BLOCK = 1 << 18  # samples, all channels together


def decode(
    source: Source, track: int | str | None, flags: set[str], alive: Callable[[], None]
) -> Iterator[Sound | Silence]:
    """Adds to `flags` what it finds, and calls `alive` while it works without giving anything."""
    given = 0  # frames
    if (tag := tag_size(source)) and source.read_at(tag, 4) == b"RIFF":  # a tagger took it for MP3
        source = source.part(tag, source.size)
    sizes = check_sizes(source)
    if sizes.truncated or sizes.unfinished:
        flags.add("truncated" if sizes.truncated else "unfinished_header")
    plain = source.read_at(0, 4) in SOUNDFILE_MAGIC and not sizes.unfinished
    if plain and (not track or isinstance(track, str)):
        given, finished = yield from _decode_plain(source)
        if finished:
            return
    for piece in place(decode_packets(links(source), track, flags, alive)):
        if given and isinstance(piece, Sound):  # take over where soundfile gave up
            skip = min(given, len(piece.samples))
            piece = replace(piece, samples=piece.samples[skip:])
            given -= skip
        yield piece


def _decode_plain(source: Source) -> Generator[Sound, None, tuple[int, bool]]:
    """Returns the number of frames given, and whether they were all."""
    given = 0
    with suppress(soundfile.SoundFileError), soundfile.SoundFile(source) as file:
        if not file.subtype.startswith("MPEG"):
            codec = "flac" if file.format == "FLAC" else file.subtype.lower()
            layout = header_layout(source) if file.channels > 2 else ()
            while len(block := file.read(BLOCK // file.channels, "float32", always_2d=True)):
                yield Sound(block, file.samplerate, codec, layout=layout)
                given += len(block)
            joined = codec == "flac" and source.position < source.size
            return given, 0 < given == file.frames and not joined
    return given, False
