"""Decodes with PyAV, one packet at a time, and continues after damage."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

from tapemill.configs.errors import RecordingError
from tapemill.stages.audio.source import ByteSource
from tapemill.stages.audio.timeline import JITTER, DecodedAudio
from tapemill.stages.audio.tracks import candidate_tracks, first_audible
from tapemill.stages.audio.wav import check_header

# With no protocol allowed, a playlist or a script cannot make FFmpeg open another file or a URL.
NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Bare frames without timestamps: only the number of bytes tells how long damage lasted.
UNTIMED = {"mp3", "aac", "ac3", "eac3"}
MAX_FRAME_BYTES = 8192  # bytes, in those formats
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")  # found between joined files; not damage
RETRIES = 1000  # consecutive demuxer errors before giving up
LENGTH_IN_HEADER = {
    "flac",
    "avi",
    "mov,mp4,m4a,3gp,3g2,mj2",
    "wv",
    "ape",
    "tta",
}
MIN_TRUNCATION = 1.0  # seconds; less is a codec's padding
SPARE_MEMORY = 256 << 20
AMR = {"amr_nb": (8000, {8, 15}), "amr_wb": (16000, {9, 15})}  # comfort noise, and no data


def decode_packets(
    links: Iterable[ByteSource],
    track: int | str | None,
    flags: set[str],
    heartbeat: Callable[[], None],
) -> Iterator[DecodedAudio]:
    """Yields the chosen track's audio from each link in turn.

    A link that cannot be opened is skipped. If none can be opened, a RecordingError is raised.
    """
    open_error, opened = None, False
    for link in links:
        try:
            container = _open(link, check_header(link).unfinished)
        except RecordingError as error:
            open_error = error
            continue
        with container:
            try:
                number, *others = numbers = candidate_tracks(container, track)
            except RecordingError as error:
                open_error = error
                flags |= {"truncated"} if container.streams.audio else set()
                continue
            opened = True
            if others:
                number = first_audible(numbers, functools.partial(_probe_track, link, heartbeat))
                flags |= {"several_tracks"} | ({"silent_track"} if number != numbers[0] else set())
            stream, end = container.streams.audio[number], 0.0
            declared = _declared_seconds(link, container, stream)
            for block in _decode_stream(link, container, stream):
                end = max(end + block.lost, block.time or 0) + block.seconds
                yield block
            if end < declared - MIN_TRUNCATION:
                flags.add("truncated")
    if open_error and not opened:
        raise open_error


def _probe_track(
    link: ByteSource, heartbeat: Callable[[], None], number: int
) -> Iterator[DecodedAudio]:
    with _open(link.part(0, link.size)) as container:
        for count, block in enumerate(
            _decode_stream(link, container, container.streams.audio[number])
        ):
            if count % 64 == 0:
                heartbeat()
            yield block


def _declared_seconds(link: ByteSource, container: InputContainer, stream: av.AudioStream) -> float:
    """Returns the duration that the header states, or 0 where FFmpeg would only estimate it."""
    name = container.format.name
    if name == "mp3":
        frame = link.read_at(id3_size(link), 64)
        stated = any(mark in frame for mark in (b"Xing", b"Info", b"VBRI"))
    else:
        stated = name in LENGTH_IN_HEADER
    if stated and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    match = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    if match and name.startswith("matroska"):  # the container's own length may be the video's
        end = sum(float(part) * 60**place for place, part in enumerate(match.groups()[::-1]))
        return float(end - (container.start_time or 0) / av.time_base)
    return 0.0


def id3_size(source: ByteSource) -> int:
    """Returns the size in bytes of the ID3 tag at the start, or 0 if there is none."""
    tag = source.read_at(0, 10)
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    return len(tag) + size if tag.startswith(b"ID3") else 0


def track_numbers(source: ByteSource) -> list[int]:
    """Returns the numbers of the audio tracks that can be decoded."""
    with _open(source.part(0, source.size)) as container:
        return sorted(candidate_tracks(container, None))


def header_layout(source: ByteSource) -> tuple[str, ...]:
    """Reads the channel names with FFmpeg, as soundfile does not report them."""
    try:
        with _open(source.part(0, source.size)) as container:
            streams = container.streams.audio
            return _channel_names(streams[0].layout) if streams and streams[0].codec_context else ()
    except RecordingError:
        return ()


def _channel_names(layout: av.AudioLayout) -> tuple[str, ...]:
    return tuple(each.name for each in layout.channels) if layout.nb_channels > 2 else ()


def header_duration(file: Any) -> float | None:
    """Returns the duration in an open file's header, which may be wrong, or None."""
    try:
        with _open(file) as container:
            return container.duration / av.time_base if container.duration else None
    except RecordingError:
        return None


def _open(source: ByteSource, unfinished: bool = False) -> InputContainer:
    options = NO_PROTOCOLS | ({"ignore_length": "1"} if unfinished else {})
    try:
        return av.open(source, "r", container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        _raise_if_out_of_memory(error)
        raise RecordingError(
            "The file is not audio or video in a known format, or its header is damaged. "
            "Check that it plays, or leave it out of the inputs."
        ) from error


def _decode_stream(
    link: ByteSource, container: InputContainer, stream: av.AudioStream
) -> Iterator[DecodedAudio]:
    codec = stream.codec_context.codec.canonical_name
    stream.codec_context.thread_count = 1  # or errors surface some packets late
    timed = container.format.name not in UNTIMED
    origin = (container.start_time or 0) / av.time_base
    block, lost, damaged = None, 0.0, False
    size, seconds = 0, 0.0  # of what was decoded
    # The AAC demuxer skips damage silently, and its positions leave out what it skipped.
    expected = id3_size(link) if container.format.name == "aac" else None
    for packet, saw_damage in _packets(container, stream):
        damaged |= saw_damage
        # FFmpeg estimates the bit rate of bare frames from the first few only.
        bit_rate = 8 * size / seconds if seconds > 1 else stream.bit_rate or container.bit_rate
        if expected is not None and packet is not None:
            skipped, expected = _skipped_bytes(link, expected, packet)
            if skipped and block and bit_rate:
                lost, damaged = lost + 8 * skipped / bit_rate, True
        try:
            frames = _amr_silence(codec, packet) or stream.codec_context.decode(packet)
            failed = False
        except av.FFmpegError as error:
            _raise_if_out_of_memory(error)
            frames, failed = [], True
        if packet is not None and (failed or (not timed and packet.size > MAX_FRAME_BYTES)):
            lost += _packet_seconds(packet, timed, bit_rate)
            damaged = True
        elif packet is not None and not timed:
            size += packet.size
            seconds += sum(frame.samples / frame.sample_rate for frame in frames)
        for frame in frames:
            time = frame.time - origin if timed and frame.time is not None else None
            after_damage = damaged and block is not None  # a late start is no damage
            samples, layout = _to_float32(frame), _channel_names(frame.layout)
            block = DecodedAudio(
                samples, frame.sample_rate, codec, time, lost, after_damage, layout
            )
            lost = 0.0
            yield block
    if block and lost > JITTER:  # less is a cut-off last frame, or padding
        yield replace(block, samples=block.samples[:0], time=None, lost=lost)


def _skipped_bytes(
    link: ByteSource, expected: int, packet: "av.Packet[Any]"
) -> tuple[int, int | None]:
    """Returns the number of damaged bytes between `expected` and the packet, and its end offset."""
    if (at := link.find(bytes(packet)[:12], expected)) is None:
        return 0, None
    return 0 if at == expected or link.read_at(expected, 16).startswith(
        TAGS
    ) else at - expected, at + packet.size


def _packets(
    container: InputContainer, stream: av.AudioStream
) -> Iterator[tuple["av.Packet[Any] | None", bool]]:
    """Yields each packet, and whether FFmpeg met damage before it. The last packet is None."""
    for other in container.streams:
        if other is not stream:
            other.discard = Discard.all
    av.logging.set_level(av.logging.ERROR)  # most demuxers skip damage and only log it
    av.logging.set_skip_repeated(False)  # or one file's message would hide the next file's
    with av.logging.Capture() as log:
        failures = 0
        while failures < RETRIES:
            try:
                for packet in container.demux(stream):
                    if packet.size:
                        saw_damage = bool(log or failures or packet.is_corrupt)
                        log.clear()
                        failures = 0
                        yield packet, saw_damage
                break
            except av.FFmpegError as error:
                _raise_if_out_of_memory(error)
                failures += 1
    yield None, False


def _raise_if_out_of_memory(error: Exception) -> None:
    """Raises MemoryError if memory is really short. Damage can make FFmpeg ask for too much too."""
    if isinstance(error, MemoryError):
        np.empty(SPARE_MEMORY, np.uint8)


def _amr_silence(codec: str, packet: "av.Packet[Any] | None") -> list[av.AudioFrame]:
    """Returns silence for a packet in which a telephone coded a pause. FFmpeg cannot decode it."""
    if codec not in AMR or packet is None:
        return []
    rate, pause_kinds = AMR[codec]
    if bytes(packet)[0] >> 3 & 15 not in pause_kinds:
        return []
    frame = av.AudioFrame.from_ndarray(np.zeros((1, rate // 50), np.float32), "fltp", "mono")
    frame.sample_rate = rate
    return [frame]


def _packet_seconds(packet: "av.Packet[Any]", timed: bool, bit_rate: float | None) -> float:
    if not timed and bytes(packet).startswith(TAGS):
        return 0.0
    if timed and packet.duration and packet.time_base:
        return float(packet.duration * packet.time_base)
    return 8 * packet.size / bit_rate if bit_rate else JITTER


def _to_float32(frame: av.AudioFrame) -> NDArray[np.float32]:  # [frames, channels]
    raw = frame.to_ndarray()
    raw = raw.T if frame.format.is_planar else raw.reshape(-1, frame.layout.nb_channels)
    samples: NDArray[np.float32] = raw.astype(np.float32)
    if raw.dtype.kind == "u":
        samples -= 128
    if raw.dtype.kind != "f":
        samples /= np.float32(2 ** (8 * raw.itemsize - 1))
    return samples
