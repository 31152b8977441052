"""Names the files in `transcripts`, and tells those that a person has edited."""

import errno
import functools
import os
import posixpath
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from tapemill.configs.errors import storage_error
from tapemill.configs.loading import load_settings
from tapemill.configs.options import Options
from tapemill.configs.settings import Settings
from tapemill.configs.values import READABLE, Format
from tapemill.hashing import content_hash, digest
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import Record, WrittenFile

BAD_NAME_ERRORS = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL)


@functools.lru_cache(maxsize=256)
def style_of(layout: Options) -> Settings:
    """Returns the settings that say which files to write, and how."""
    return load_settings(settings=layout.settings)


def file_names(path: str, language: str | None, kind: Format, style: Settings) -> Iterator[str]:
    """Yields a file's name, and then those to take if another recording has it.

    The second keeps the recording's extension, and the third has a hash of its path.
    """
    keyed = f"{path}.{digest(path)[:8]}"
    for whole, stem in ((path, posixpath.splitext(path)[0]), (path, path), (keyed, keyed)):
        values = {"path": whole, "stem": stem, "language": language or "und", "format": kind}
        steps = style.export.name.format(**values).split("/")
        yield "/".join("_" if step in ("", ".", "..") else step for step in steps)


def locate(out: Path, name: str) -> Path:
    """Returns the file whose name has these characters in UTF-8, whatever the locale."""
    return out / "transcripts" / os.fsdecode(name.encode(errors="surrogateescape"))


def file_hash(file: Path) -> str | None:
    """Returns None if there is no such file."""
    return content_hash(file.read_bytes()) if file_stamp(file) else None


def file_stamp(file: Path) -> str:
    """Returns a file's size, time and inode as one text, or an empty one if there is none."""
    try:
        status = file.stat()
    except OSError as error:
        if error.errno in (errno.ENOENT, *BAD_NAME_ERRORS):
            return ""
        raise storage_error(error) from error
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"
    return stamp if stat.S_ISREG(status.st_mode) else ""


def is_edited(out: Path, written: WrittenFile) -> bool:
    return not written.refused and file_hash(locate(out, written.name)) not in (
        None,
        *written.hashes,
    )


def edited_files(
    catalogue: Catalogue, kinds: Collection[Format] = READABLE
) -> list[tuple[Path, Record]]:
    """Returns each file of these formats that a person has changed, with its recording."""
    try:
        return [
            (locate(catalogue.out, file.name), record)
            for _, record in sorted(catalogue.stored.items())
            for file in sorted(record.files, key=lambda file: file.name)
            if file.kind in kinds and is_edited(catalogue.out, file)
        ]
    except OSError as error:
        raise storage_error(error) from error
