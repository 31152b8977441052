"""Reads the text files that users write, as their editors save them."""

import codecs
import logging
import re
from pathlib import Path

from tapemill.configs.errors import UsageError

_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


log = logging.getLogger(__name__)


def read_text(path: Path, limit: int) -> str:
    return decode_text(path, read_bytes(path, limit))


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        too_large = path.stat().st_size > limit
        with path.open("rb") as file:
            data = b"" if too_large else file.read(limit + 1)  # a pipe has no size
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if too_large or len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit:,} bytes. Is it the file you meant?")
    return data


def decode_text(path: Path, data: bytes) -> str:
    """The text with plain line ends, from UTF-8, UTF-16 or Windows' Western code page."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    # UTF-16 has a zero in every line end. A stray one, as fixed-width exports leave, is not that.
    if encoding == "utf-8" and data[:200].count(0) >= max(data[:200].count(b"\n"), 2):
        encoding = "utf-16-le" if data[1:200:2].count(0) > data[:200:2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        place = f"{path}, line {len((data[: error.start] + b'.').splitlines())}"
        # Western text has an accent here and there; other code pages spell whole words that way.
        mixed = not data.decode(errors="ignore").isascii()
        if (
            encoding != "utf-8"
            or mixed
            or re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]", data)
        ):
            raise UsageError(
                f"{place}: its encoding is unclear. Save the file as UTF-8."
            ) from error
        log.warning("%s is not UTF-8, so the file is read as Windows-1252.", place)
        text = data.decode("cp1252")
    return text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
