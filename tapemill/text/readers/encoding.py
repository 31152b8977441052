"""Reads the text files that users write, in whichever encoding their editor chose."""

import logging
from pathlib import Path

from tapemill.configs.errors import UsageError

log = logging.getLogger(__name__)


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
    """Decodes Unicode or a code page, and turns every line end into a line feed."""
    import chardet  # slow to import, and most runs read no text file

    found = chardet.detect(
        data.removesuffix(b"\x1a"),
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # no code pages of DOS or of old Macs
        max_bytes=len(data) + 1,  # the only accent may be on the last line
        prefer_superset=True,
    )
    encoding = found["encoding"] or "utf-8"  # it takes a list that starts with BMW for a bitmap
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise UsageError(
            f"{path}, line {line}: its encoding is unclear, or it is not text. Save it as UTF-8."
        ) from error
    if not (text.isascii() or encoding.lower().startswith("utf")):
        log.warning(
            "%s is not Unicode, so it is read as %s, which is a guess. "
            "If its text looks wrong, save the file as UTF-8.",
            path,
            encoding,
        )
    text = text.replace("\ufeff", "").replace("\0", "")  # fixed-width exports pad with NULs
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
