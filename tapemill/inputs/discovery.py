"""Finds the recordings under the inputs, and gives each its path below the root."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from tapemill.configs.errors import UnreachableError, UsageError
from tapemill.configs.settings import RunSettings
from tapemill.inputs.filesystem import FileInfo, FileSystem
from tapemill.inputs.paths import (
    S3,
    below,
    is_inside,
    passes_filters,
    printable,
    shared_folder,
    to_location,
)
from tapemill.types import Recording

_EXTENSIONS = """
3g2 3ga 3gp aac ac3 aif aifc aiff alac amr ape asf au avi awb bwf caf dss dts eac3 flac flv m2ts
m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpc mpeg mpg mpga mts mxf oga ogg ogv opus qta ra rf64 rm sph
spx ts tta vob w64 wav wave weba webm wma wmv wv
"""
EXTENSIONS = frozenset(f".{extension}" for extension in _EXTENSIONS.split())
# These are not worth opening: documents, pictures, archives, playlists and unfinished downloads.
_OTHER_EXTENSIONS = """
7z arrow ass bmp bz2 crdownload csv ctm cue db doc docx download eaf exe filepart gif gz heic htm
html ico ini jpeg jpg js json jsonl lock log m3u m3u8 md md5 nfo odt parquet part partial pdf pls
png ppt pptx py rar rtf rttm sh sha1 sha256 srt ssa svg tar textgrid tif tiff tmp toml tsv txt vtt
webp xls xlsx xml xmp xz yaml yml zip zst
"""
OTHER_EXTENSIONS = frozenset(f".{extension}" for extension in _OTHER_EXTENSIONS.split())
NOT_MEDIA = "not audio or video"

# The thumbnails, snapshots and waste baskets of file servers and desktops.
_CLUTTER = frozenset([
    "@eadir", "@recycle", "@recently-snapshot", "@sharesnap", "@__thumb", "@transcode", "#recycle",
    "#snapshot", "~snapshot", "$recycle.bin", "recycler", "system volume information",
    "lost+found", "__macosx", "network trash folder", "temporary items",
])  # fmt: skip


@dataclass
class Listing:
    inputs: Sequence[str]
    roots: Sequence[str]  # one for each input
    recordings: list[Recording] = field(default_factory=list)  # in order of path
    present: set[str] = field(default_factory=set)  # every file seen, spelled as in `source`
    dangling: list[str] = field(default_factory=list)  # broken links, as to an unmounted share
    errors: dict[str, str] = field(default_factory=dict)  # folders that could not be listed
    skipped: list[tuple[str, str]] = field(default_factory=list)  # files and folders, with reasons

    def skip(self, location: str, reason: str) -> None:
        self.skipped.append((location, reason))

    @property
    def ignored(self) -> Counter[str]:
        return Counter(reason for _, reason in self.skipped)


def has_media_extension(name: str) -> bool:
    return _extension(name) in EXTENSIONS


def _extension(name: str) -> str:
    """Returns all from the last dot, which is no known extension if a folder's name has that."""
    return name[name.rfind(".") :].lower()


def unreachable_error(location: str, cause: str) -> UnreachableError:
    """Returns the error for an input that cannot be read now, such as an unmounted share."""
    in_s3 = location.startswith(S3)
    advice = "Check the S3 endpoint and credentials." if in_s3 else "Is the drive mounted?"
    return UnreachableError(
        f"Input {printable(location)} is out of reach: {cause}. {advice} Nothing was deleted."
    )


def stat_inputs(
    filesystem: FileSystem, inputs: Sequence[str], known: Collection[str]
) -> list[FileInfo]:
    """Looks up each input. `known` holds the sources that already have rows.

    A missing input that contains a known source is reported as unreachable, not as a typing error.
    """
    if not inputs:
        raise UsageError("There is no input. Give the recordings, or folders that hold them.")
    found = []
    for location in inputs:
        try:
            found.append(filesystem.stat(location))
        except OSError as error:
            missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            if missing and not any(is_inside(each, printable(location)) for each in known):
                raise UsageError(
                    f"Input {printable(location)} does not exist. Check its name."
                ) from error
            raise unreachable_error(location, error.strerror or str(error)) from error
        if found[-1].kind == "special":
            raise UsageError(
                f"{printable(location)} is not a plain file. Save its audio to a file first."
            )
    return found


def choose_roots(
    inputs: Sequence[FileInfo], root: str | None, remembered: Sequence[str]
) -> list[str]:
    """Returns the root folder for each input.

    It is `root` if given, or else a remembered root that contains the input, or else the common
    folder of the remaining inputs.
    """
    folders = [
        each.location if each.kind == "folder" else posixpath.dirname(each.location)
        for each in inputs
    ]
    if root is not None:
        for each, folder in zip(inputs, folders, strict=True):
            if not is_inside(folder, to_location(root)):
                raise UsageError(
                    f"{printable(each.location)} is not inside --root {root}. "
                    "Give a folder that holds it."
                )
        return [to_location(root)] * len(inputs)
    # The latest root comes first: once --root has renamed the paths, earlier roots are obsolete.
    known = {
        folder: next((old for old in remembered[::-1] if is_inside(folder, old)), None)
        for folder in folders
    }
    new = [folder for folder in known if known[folder] is None]
    shared = {
        remote: shared_folder(alike)
        for remote in (False, True)
        if (alike := [f for f in new if f.startswith(S3) == remote])
    }
    return [known[folder] or shared[folder.startswith(S3)] for folder in folders]


def discover(
    filesystem: FileSystem,
    inputs: Sequence[FileInfo],
    roots: Sequence[str],
    ours: Collection[str],
    filters: RunSettings,
    known: Collection[str],
) -> Listing:
    """Lists the files under the inputs that may be recordings, as far as their names tell.

    `ours` are tapemill's own folders, which are skipped. `known` holds the sources that already
    have rows.
    """
    listing = Listing([each.location for each in inputs], roots)
    own, chosen = {os.path.realpath(folder) for folder in ours}, dict[str, Recording]()

    def enter(folder: str) -> bool:
        reason = _skip_reason(folder)
        if not reason and os.path.realpath(folder) in own:
            reason = "tapemill's own"
        if reason:
            listing.skip(folder, reason)
        return not reason

    for given, root in zip(inputs, roots, strict=True):
        files = (
            [given]
            if given.kind == "file"
            else _media_files(filesystem, given.location, enter, listing)
        )
        listing.present.add(location := printable(given.location))
        found = (file.location for file in files if file.kind == "file")
        has_audio = any(has_media_extension(each) or printable(each) in known for each in found)
        is_empty = given.kind == "folder" and not has_audio and not filters.confirm
        if is_empty and any(is_inside(each, location) for each in known):
            raise unreachable_error(
                given.location, "it was transcribed before, but now has no audio files"
            )
        for file in files:
            recording = Recording(
                printable(below(file.location, root)), file.location, file.size, file.mtime_ns
            )
            if not passes_filters(recording.path, filters.include, filters.exclude):
                listing.skip(file.location, "filtered out")
            elif (first := chosen.setdefault(recording.path, recording)).source != file.location:
                raise path_clash_error(recording, printable(first.source))
    listing.recordings = [chosen[path] for path in sorted(chosen)]
    return listing


def path_clash_error(recording: Recording, other: str) -> UsageError:
    """Returns the error for two files that would get the same path in the tables."""
    return UsageError(
        f"{printable(recording.source)} and {other} would both have the path {recording.path}. "
        "Give --root a folder that holds both, or use another output folder."
    )


def _media_files(
    filesystem: FileSystem, folder: str, enter: Callable[[str], bool], listing: Listing
) -> list[FileInfo]:
    try:
        everything = list(filesystem.walk(folder, enter))
    except OSError as error:
        raise unreachable_error(folder, str(error)) from error
    files = []
    for found in everything:
        listing.present.add(printable(found.location))
        extension = _extension(found.location)
        unknown = found.kind == "file" and found.size and extension not in OTHER_EXTENSIONS
        is_media = (extension in EXTENSIONS and found.kind != "special") or unknown
        if found.kind == "unlistable":
            if found.location == folder:
                raise unreachable_error(folder, found.cause)
            listing.errors[printable(found.location)] = (
                f"The folder cannot be listed ({found.cause}). Check its permissions."
            )
        elif reason := _skip_reason(found.location) or (None if is_media else NOT_MEDIA):
            listing.skip(found.location, reason)
            listing.dangling += [printable(found.location)] if found.kind == "dangling" else []
        else:
            files.append(found)
    return files


def _skip_reason(location: str) -> str | None:
    name = location.rpartition("/")[2]
    if name.startswith((".", "~$")):
        return "hidden"
    return "clutter" if name.lower() in _CLUTTER else None
