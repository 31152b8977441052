"""Matches recordings with the RTTM files in the folder that --speakers-from names."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from tapemill.inputs.companions import Companions
from tapemill.text.readers.rttm import RttmFile
from tapemill.types import Recording

log = logging.getLogger(__name__)

RTTM_FILES = Companions((".rttm",), "RTTM files", "--speakers-from", "speakers.rttm_dir")
_SETTING = "speakers.rttm"


def with_rttm_files(
    recordings: Sequence[Recording],
    paths: Sequence[str],
    folder: Path,
    others: Collection[str] = (),
    earlier: Mapping[str, Sequence[str]] = MappingProxyType({}),
) -> list[Recording]:
    """Gives each recording the file for its entry in `paths`, unless its manifest names one.

    `others` are the paths of recordings that this run leaves out, whose files are not lent by stem.
    A recording that has moved keeps the file for one of its `earlier` paths, if it has no other.
    """
    files, result, lacking = RTTM_FILES.match(paths, folder, others), [], []
    moved = {old: path for path in paths if path not in files for old in earlier.get(path, ())}
    found = RTTM_FILES.match(list(moved), folder, [*paths, *others]) if moved else {}
    files |= {moved[old]: found[old] for old in reversed(moved) if old in found}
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
