"""Matches recordings with the RTTM files in the folder that --speakers-from names."""

import logging
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from tapemill.configs.errors import UsageError
from tapemill.configs.rttm import RttmFile
from tapemill.inputs.paths import printable
from tapemill.types import Recording

log = logging.getLogger(__name__)

_SETTING = "speakers.rttm"


def with_rttm_files(
    recordings: Sequence[Recording], paths: Sequence[str], folder: Path, others: Iterable[str] = ()
) -> list[Recording]:
    """Gives each recording the file for its entry in `paths`, unless its manifest names one.

    `others` are the paths of recordings that this run leaves out, whose files are not lent by stem.
    """
    files, result, lacking = match_files(paths, folder, others), [], []
    for recording, path in zip(recordings, paths, strict=True):
        if _SETTING not in dict(recording.overrides):
            if path in files:
                own = (_SETTING, RttmFile.of(files[path]))
                recording = replace(recording, overrides=(*recording.overrides, own))
            else:
                lacking.append(path)
        result.append(recording)
    if lacking:
        log.warning(
            "%s has no RTTM file for %d of the recordings, such as %s. They get speakers only with "
            "--diarize.",
            folder,
            len(lacking),
            lacking[0],
        )
    return result


def match_files(paths: Sequence[str], folder: Path, others: Iterable[str] = ()) -> dict[str, Path]:
    """Returns each path's file: `a/x.wav.rttm`, `a/x.rttm`, or else one so named in any folder."""
    listed = list_files(folder)
    loosely = defaultdict(list)
    for name in listed:
        loosely[name.casefold()].append(name)
    found = {}
    for path in {*paths, *others}:
        own = (each for name in _names(path) for each in (name, *loosely.get(name.casefold(), ())))
        if exact := next((listed[name] for name in own if name in listed), None):
            found[path] = exact

    unclaimed, claimed = defaultdict(list), set(found.values())
    for name, file in listed.items():
        if file not in claimed:
            unclaimed[posixpath.basename(name).casefold()].append(file)
    takers: dict[Path, str] = {}
    for path in (path for path in paths if path not in found):
        names = _names(posixpath.basename(path).casefold())
        if files := next((unclaimed[name] for name in names if name in unclaimed), None):
            if len(files) > 1:
                _refuse(f"{files[0]} and {files[1]} could both be for {path}", folder, path)
            if (other := takers.setdefault(files[0], path)) != path:
                _refuse(f"{files[0]} could be for {other} or for {path}", folder, path)
            found[path] = files[0]
    return found


def list_files(folder: Path) -> Mapping[str, Path]:
    """Returns the RTTM files below a folder, by their paths from it without `.rttm`."""

    def fail(error: OSError) -> NoReturn:
        raise UsageError(
            f"--speakers-from: {error.filename} cannot be listed: {error.strerror}. "
            "Give the folder that holds the RTTM files.",
            "speakers.rttm_dir",
        ) from error

    found = {}
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".rttm") and not name.startswith("._"):  # macOS's metadata
                file = Path(parent, name)
                found[_names(printable(file.relative_to(folder).as_posix()))[1]] = file
    return found


def _names(path: str) -> tuple[str, str]:
    """Returns the path with its extension, and without."""
    whole = unicodedata.normalize("NFC", path)
    return whole, posixpath.splitext(whole)[0]


def _refuse(doubt: str, folder: Path, path: str) -> NoReturn:
    raise UsageError(f"{doubt}. Name the file for its recording's path, as {folder}/{path}.rttm.")
