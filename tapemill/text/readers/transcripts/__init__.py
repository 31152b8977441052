"""Reads a person's transcript, in the forms that editors and other tools save."""

from tapemill.text.readers.transcripts.files import MAX_BYTES, read_lines, read_transcript
from tapemill.text.readers.transcripts.lines import TextLine, join_lines

__all__ = ["MAX_BYTES", "TextLine", "join_lines", "read_lines", "read_transcript"]
