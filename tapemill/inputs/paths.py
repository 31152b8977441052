"""Handles locations: absolute paths and s3:// addresses. Only `/` itself ends in a slash."""

import fnmatch
import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tapemill.configs.errors import UsageError

S3 = "s3://"

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def to_location(name: str | os.PathLike[str]) -> str:
    """Turns what the user typed into a location.

    Symbolic links are not resolved, as a link to a share stays the same when its mount point
    changes.
    """
    text = os.fspath(name)
    if text.startswith(S3) and text[len(S3) :].strip("/"):
        return text.rstrip("/")
    if not text or ("://" in text and not os.path.lexists(text)):
        raise UsageError(
            f"{text!r} is not a supported location. Give a path, or s3://bucket/prefix."
        )
    return os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111


def output_folder(name: str | os.PathLike[str]) -> Path:
    if (location := to_location(name)).startswith(S3):
        raise UsageError(
            f"The output cannot be in S3, which cannot rename files. "
            f"Give a local folder, not {location}."
        )
    return Path(location)


def printable(name: str | os.PathLike[str]) -> str:
    """Returns the name as text that Arrow accepts. A byte that is not UTF-8 becomes `\\xe9`."""
    if type(name) is str and name.isascii():  # a scan asks several times for each file
        return name
    return os.fsencode(name).decode(errors="backslashreplace")


def on_disk(name: str) -> str:
    """Undoes `printable`, unless a file really has that name."""
    if os.path.lexists(name.encode()):
        return os.fsdecode(name.encode())
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), name.encode()))


def folded(name: str) -> str:
    """Returns the form in which two names are equal if they differ only in case or composition."""
    return unicodedata.normalize("NFC", name.casefold())


def is_inside(location: str, folder: str) -> bool:
    return location == folder or location.startswith(folder.rstrip("/") + "/")


def below(location: str, folder: str) -> str:
    """Returns the path of `location` relative to `folder`, which must contain it."""
    return location[len(folder.rstrip("/")) + 1 :]


def shared_folder(folders: Sequence[str]) -> str:
    """Returns the deepest folder that contains them all. They must be all local or all in S3."""
    if not folders[0].startswith(S3):
        return posixpath.commonpath(folders)
    return S3 + posixpath.commonpath([folder.removeprefix(S3) for folder in folders])


def passes_filters(path: str, include: Sequence[str], exclude: Sequence[str] = ()) -> bool:
    """Returns whether the path passes --include and --exclude."""
    is_included = not include or matches_any(path, include)
    return is_included and not (exclude and matches_any(path, exclude))


def matches_any(path: str, patterns: Sequence[str]) -> bool:
    """Returns whether a pattern matches the path or a folder above it, ignoring case.

    A pattern without a slash matches any single name in the path instead.
    """
    path = folded(path)
    for pattern in patterns:
        normalised = folded(pattern).replace("\\", "/").removeprefix("./").strip("/")
        if "/" in normalised:
            forms = {normalised, normalised.replace("**/", "")}
            pairs = [(path, form + ending) for form in forms for ending in ("", "/*")]
        else:
            pairs = [(name, normalised) for name in path.split("/")]
        if any(fnmatch.fnmatchcase(*pair) for pair in pairs):
            return True
    return False
