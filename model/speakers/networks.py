"""Finds, downloads and opens the segmentation network and the speaker embedding network."""

import functools
import hashlib
import importlib.util
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.settings import EMBEDDING_MODEL, SEGMENTATION_MODEL
from tapemill.model import hub_cache
from tapemill.model.hub_cache import download_cause
from tapemill.model.onnx import open_session
from tapemill.model.speakers.embedding import EmbeddingModel
from tapemill.model.speakers.segmentation import SegmentationModel
from tapemill.text.readers.encoding import read_bytes

log = logging.getLogger(__name__)

Model = TypeVar("Model")

# The default models, with the revision to download and the file's SHA-256.
PINNED = {
    SEGMENTATION_MODEL: (
        "733a93b6473d019a773298e08cefa686894b1854",
        "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    ),
    EMBEDDING_MODEL: (
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    ),
}

_HUB_FILE = re.compile(
    r"(\w[\w.-]*/\w[\w.-]*)[/:]((?:\w[\w.+-]*/)*\w[\w.+-]*\.onnx)(?:@([\w.-]+))?"
)
_FILE_LIMIT = 1 << 30


class DownloadError(RunError):
    """A network is not on this machine, and the Hub cannot be reached or does not have it."""


@dataclass(frozen=True)
class Network(Generic[Model]):
    """One of the two networks. A `name` is an ONNX file, or `owner/repository/file.onnx`."""

    setting: str
    description: str
    model: Callable[[object], Model]  # takes a session, and raises if it is another network's

    def load(self, name: str) -> Model:
        """Returns the model, which is downloaded if need be and then stays loaded."""
        file = self._on_disk(name) or self._download(name)
        model: Model = _open(self, name, file, file.stat().st_mtime_ns)
        return model

    def is_local(self, name: str) -> bool:
        return self._on_disk(name) is not None

    def identity(self, name: str) -> str:
        """Returns the hash of the weights. For unpinned ones that are not on disk, the name."""
        if name in PINNED:
            return PINNED[name][1]
        file = self._on_disk(name)
        return _sha256(file, file.stat().st_mtime_ns) if file else name

    def _on_disk(self, name: str) -> Path | None:
        return Path(name) if Path(name).is_file() else hub_cache.find(*self._hub_file(name))

    def _hub_file(self, name: str) -> tuple[str, str, str]:
        if not (match := _HUB_FILE.fullmatch(name)):
            raise UsageError(
                f"{self.setting}: there is no file {name}. Give an ONNX file, or one on the "
                "Hugging Face Hub as owner/repository/file.onnx.",
                self.setting,
            )
        return match[1], match[2], PINNED[name][0] if name in PINNED else match[3] or "main"

    def _download(self, name: str) -> Path:
        repository, file, revision = self._hub_file(name)
        log.info("Downloading %s from the Hugging Face Hub. This happens once.", name)
        try:
            return hub_cache.download(repository, file, revision)
        except Exception as error:  # the HTTP library's own errors share no base with the Hub's
            raise DownloadError(
                f"The {self.description} {name} is not on this machine, and cannot be downloaded "
                f"({download_cause(error)}). Check the name and the network, or fetch "
                f"https://huggingface.co/{repository}/resolve/{revision}/{file} yourself and give "
                f"it with --set {self.setting}=FILE."
            ) from error


SEGMENTATION = Network("speakers.segmentation_model", "segmentation model", SegmentationModel)
EMBEDDING = Network("speakers.embedding_model", "speaker embedding model", EmbeddingModel)


def check_installed() -> None:
    if not importlib.util.find_spec("scipy"):
        raise UsageError(
            "--diarize needs scipy. Install tapemill with its `speakers` extra, "
            "as in `pip install -e '.[speakers]'`, or give RTTM files with --speakers-from.",
            "speakers.enabled",
        )


@functools.lru_cache(maxsize=8)
def _sha256(file: Path, modified: int) -> str:
    return hashlib.sha256(read_bytes(file, _FILE_LIMIT)).hexdigest()


@functools.lru_cache(maxsize=4)
def _open(network: Network[Model], name: str, file: Path, modified: int) -> Model:
    if name in PINNED and _sha256(file, modified) != PINNED[name][1]:
        raise RunError(
            f"The {network.description} {name} does not have the SHA-256 that tapemill expects. "
            f"Delete {file.resolve()} to download it again, or give a file that you trust with "
            f"--set {network.setting}=FILE."
        )
    data = read_bytes(file, _FILE_LIMIT)
    try:
        return network.model(open_session(data))
    except Exception as error:  # onnxruntime's errors have no common base class
        raise UsageError(
            f"{network.setting}: {name} is not a {network.description} that tapemill can run "
            f"({' '.join(str(error).split()):.200}). Give another, or leave the setting out.",
            network.setting,
        ) from error
