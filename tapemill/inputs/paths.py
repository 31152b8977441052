"""A place is an absolute path, or an s3:// address. Neither ends in a slash, except `/`."""

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError

S3 = "s3://"

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def to_location(name: str | os.PathLike[str]) -> str:
    """Links are kept: the user's name for a share outlasts where it is mounted."""
    text = os.fspath(name)
    if text.startswith(S3) and text[len(S3) :].strip("/"):
        return text.rstrip("/")
    if not text or ("://" in text and not os.path.lexists(text)):
        raise UsageError(
            f"{text!r} is no place that tapemill reads. Give a path, or s3://bucket/prefix."
        )
    return os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111


def output_folder(name: str | os.PathLike[str]) -> Path:
    if (location := to_location(name)).startswith(S3):
        raise UsageError(
            f"The output cannot be in S3, as commits need renames. Give a folder, not {location}."
        )
    return Path(location)


def printable(name: str | os.PathLike[str]) -> str:
    """A file name that Arrow accepts: bytes that are not UTF-8 are written as `\\xe9`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def on_disk(name: str) -> str:
    """Undoes `printable`, unless a file really has that name."""
    if os.path.lexists(name):
        return name
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), name.encode()))


def is_inside(location: str, folder: str) -> bool:
    return location == folder or location.startswith(folder.rstrip("/") + "/")


def below(location: str, folder: str) -> str:
    return location[len(folder.rstrip("/")) + 1 :]


def shared_folder(folders: Sequence[str]) -> str:
    """Of places that are all local or all in S3."""
    if not folders[0].startswith(S3):
        return posixpath.commonpath(folders)
    return S3 + posixpath.commonpath([folder.removeprefix(S3) for folder in folders])
