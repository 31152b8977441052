"""Reads a person's transcript, in the forms that editors and other tools save."""

from tapemill.text.readers.transcripts.files import MAX_BYTES, read_lines, read_transcript
from tapemill.text.readers.transcripts.heard import Heard
from tapemill.text.readers.transcripts.lines import TextLine, is_name, join_lines

__all__ = [
    "MAX_BYTES",
    "Heard",
    "TextLine",
    "is_name",
    "join_lines",
    "read_lines",
    "read_transcript",
]
