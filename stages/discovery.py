"""Finds the recordings under the inputs, and gives each its path below the root."""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tapemill.configs.errors import RunError, UsageError
from tapemill.stages.nouns import Recording

_EXTENSIONS = """
3g2 3ga 3gp aac ac3 aif aifc aiff alac amr ape asf au avi awb bwf caf dss dts eac3 flac flv m2ts
m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpc mpeg mpg mpga mts mxf oga ogg ogv opus qta ra rf64 rm sph
spx ts tta vob w64 wav wave weba webm wma wmv wv
"""
EXTENSIONS = frozenset(f".{extension}" for extension in _EXTENSIONS.split())


def printable(name: str | os.PathLike[str]) -> str:
    """A file name that Arrow accepts: bytes that are not UTF-8 are written as `\\xe9`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def absolute(name: str | os.PathLike[str]) -> Path:
    """Links are kept: the user's name for a share outlasts where it is mounted."""
    return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111


def choose_roots(
    inputs: Sequence[Path], root: Path | None, remembered: Sequence[Path]
) -> list[Path]:
    """For each input: `root`, else a remembered one that holds it, else the folder they share."""
    if root is not None:
        for place in inputs:
            if not place.is_relative_to(root) or (place == root and not place.is_dir()):
                raise UsageError(
                    f"{place} is not inside --root {root}. Give a folder that holds it."
                )
        return [root] * len(inputs)
    known = [
        next((old for old in remembered if place.is_relative_to(old)), None) for place in inputs
    ]
    new = [
        p if p.is_dir() else p.parent for p, old in zip(inputs, known, strict=True) if old is None
    ]
    return [old or Path(os.path.commonpath(new)) for old in known]


def discover(
    inputs: Sequence[Path], roots: Sequence[Path], ours: Collection[Path]
) -> list[Recording]:
    """In order of path. A file given by name counts whatever its extension."""
    found: dict[str, Recording] = {}
    for place, root in zip(inputs, roots, strict=True):
        for file in (
            _walk(place, {folder.resolve() for folder in ours}) if place.is_dir() else [place]
        ):
            recording = look_at(file, printable(file.relative_to(root)))
            if found.setdefault(recording.path, recording).source != file:
                raise same_path(recording, printable(found[recording.path].source))
    return [found[path] for path in sorted(found)]


def same_path(recording: Recording, other: str) -> UsageError:
    return UsageError(
        f"{printable(recording.source)} and {other} would both have the path {recording.path}. "
        "Give --root a folder that holds both, or use another output folder."
    )


def look_at(file: Path, path: str) -> Recording:
    try:
        status = file.stat()
    except OSError:  # reading it will say why
        return Recording(path, file, None, None)
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{printable(file)} is not a plain file. Save its audio to one first.")
    return Recording(path, file, status.st_size, status.st_mtime_ns)


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follows links, but into no folder twice."""
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        raise RunError(
            f"{printable(folder)} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if os.path.isdir(entry):  # noqa: PTH112 (this one does not raise for a loop of links)
            yield from _walk(Path(entry), visited)
        elif Path(entry).suffix.lower() in EXTENSIONS and (entry.is_symlink() or entry.is_file()):
            yield Path(entry)
