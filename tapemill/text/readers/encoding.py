"""Reads the text files that users write, in whichever encoding their editor chose."""

import logging
import string
from pathlib import Path

from tapemill.configs.errors import UsageError

log = logging.getLogger(__name__)

_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
# chardet calls a file binary if it starts like one (BMW as a bitmap, OTTO as a font), or is short
# and ends in DOS's Ctrl-Z. Masking those bytes leaves the evidence of the encoding as it is.
_MASK = bytes.maketrans(f"{string.ascii_letters}\x1a".encode(), b"a" * 53)


def read_text(path: Path, limit: int) -> str:
    return decode_text(path, read_bytes(path, limit))


def read_bytes(path: Path, limit: int) -> bytes:
    """Returns the file's content. Raises a UsageError if it is over `limit` bytes."""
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
    """Decodes UTF-8, UTF-16, UTF-32 or Windows-1252, and turns every line end into a line feed.

    Any other code page is taken for Windows-1252, which is why that encoding gets a warning.
    """
    import chardet  # slow to import, and most runs read no text file

    encoding = chardet.detect(
        data.translate(_MASK),
        max_bytes=len(data) + 1,  # the only accent may be on the last line
        include_encodings=_ENCODINGS.split(),
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise UsageError(f"{path} is not text in a known encoding. Save the file as UTF-8.")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise UsageError(
            f"{path}, line {line}: its encoding is unclear. Save the file as UTF-8."
        ) from error
    if encoding == "cp1252" and not text.isascii():
        log.warning(
            "%s is not UTF-8, so it is read as Windows-1252. "
            "If its text looks wrong, save the file as UTF-8.",
            path,
        )
    text = text.replace("\ufeff", "").replace("\0", "")  # fixed-width exports pad with NULs
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
