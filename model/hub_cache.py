"""Keeps files from the Hugging Face Hub in its own cache, or else in tapemill's home."""

import os
import tempfile
from pathlib import Path
from typing import Literal

from tapemill.configs.folders import home


def find(repository: str, file: str, revision: str | None = None) -> Path | None:
    """Returns a file that has been downloaded. A read-only cache, as in an image, counts too."""
    from huggingface_hub import try_to_load_from_cache

    for cache in (None, home() / "models"):
        if isinstance(found := try_to_load_from_cache(repository, file, cache, revision), str):
            return Path(found)
    return None


def download(repository: str, file: str, revision: str | None = None) -> Path:
    from huggingface_hub import constants, hf_hub_download

    cache = Path(constants.HF_HUB_CACHE)
    if not _has_room(cache):
        if not _has_room(cache := home() / "models"):
            raise OSError(f"{cache} cannot be written; set TAPEMILL_HOME to a folder that can")
        os.environ.setdefault("HF_XET_CACHE", str(cache / "xet"))  # the downloader's own files
    return Path(
        hf_hub_download(repository, file, revision=revision, cache_dir=cache, token=token())
    )


def token() -> Literal[False] | None:
    """Returns the Hub's `token` argument: its default, unless the user's home cannot be read."""
    from huggingface_hub import get_token

    try:
        get_token()
    except OSError:
        return False
    return None


def _has_room(folder: Path) -> bool:
    if folder.parts[:1] == ("~",):  # the user has no home
        return False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            return file.write(bytes(1 << 16)) == 1 << 16
    except OSError:
        return False


def download_cause(error: Exception) -> str:
    """Returns the first line of what the Hub's library says went wrong."""
    return str(error.__cause__ or error).strip().partition("\n")[0]
