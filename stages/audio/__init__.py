"""Turns a file into 16 kHz mono float32 samples, streamed in blocks, on the player's timeline.

`stage` is the stage itself. Its `AudioReader` talks to a child process, where a file goes through
source → decode → timeline → convert. During conversion, `stereo` or `surround` mixes the channels,
or `leakage` removes crosstalk from one of them, and `levels` measures the result.
"""

from tapemill.stages.audio.pool import ReaderPool
from tapemill.stages.audio.protocol import AudioSelection, MediaInfo
from tapemill.stages.audio.reader import AudioReader

__all__ = ["AudioReader", "AudioSelection", "MediaInfo", "ReaderPool"]
