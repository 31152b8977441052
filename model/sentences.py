"""Embeds text with a sentence-transformers model that has been exported to ONNX."""

import contextlib
import functools
import json
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.settings import PASSAGE_MODEL
from tapemill.model import hub_cache
from tapemill.model.onnx import open_session

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SETTING = "passages.model"
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # so that old and new vectors agree
_TOKENIZER, _POOLING, _CARD = "tokenizer.json", "1_Pooling/config.json", "README.md"
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 512
_MANY_LANGUAGES = 100_000  # tokens; a vocabulary for one language has half as many at most

log = logging.getLogger(__name__)


class SentenceModel:
    """Several threads may use it at once."""

    def __init__(self, name: str, files: Mapping[str, Path]) -> None:
        self.name, self._tokenizer = (
            name,
            tokenizers.Tokenizer.from_buffer(files[_TOKENIZER].read_bytes()),
        )
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        network = next(files[each] for each in _NETWORKS if each in files)
        self._session = open_session(network.read_bytes())
        pooling = json.loads(files[_POOLING].read_bytes()) if _POOLING in files else {}
        self._takes_first = bool(pooling.get("pooling_mode_cls_token"))
        self._languages = _listed_languages(files[_CARD]) if _CARD in files else set()
        if not self._languages and self._tokenizer.get_vocab_size() < _MANY_LANGUAGES:
            self._languages = {"en"}
        self.width = len(self.embed("a"))

    def knows(self, language: str) -> bool:
        """Goes by the model's card, or else by the size of its vocabulary."""
        return not self._languages or language in self._languages

    def embed(self, text: str) -> NDArray[np.float32]:
        """Returns a vector of unit length. A text goes alone, so no other can sway its vector."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {each.name: given[each.name] for each in self._session.get_inputs()}
        states = np.atleast_2d(self._session.run(None, inputs)[0][0])  # [token, width]
        pooled = states[0] if self._takes_first else states.mean(axis=0)
        return np.asarray(pooled / np.linalg.norm(pooled), np.float32)


@functools.lru_cache(maxsize=2)
def load_sentence_model(name: str) -> SentenceModel:
    """Takes a folder or a Hub repository, which is downloaded if need be."""
    wanted = _TOKENIZER, _POOLING, _CARD, *_NETWORKS
    if Path(name).is_dir():
        files = {file: Path(name, file) for file in wanted if Path(name, file).is_file()}
    else:
        files = _from_hub(name, wanted)
    if _TOKENIZER not in files or files.keys().isdisjoint(_NETWORKS):
        raise UsageError(
            f"{_SETTING}: {name} lacks {_TOKENIZER} or {_NETWORKS[0]}. Give an embedding "
            f"model that has been exported to ONNX, such as {PASSAGE_MODEL}.",
            _SETTING,
        )
    try:
        return SentenceModel(name, files)
    except Exception as error:  # neither library's errors have a common base class
        raise UsageError(
            f"{_SETTING}: {name} is not an embedding model that tapemill can run "
            f"({' '.join(str(error).split()):.200}). Give another, or --reset {_SETTING}.",
            _SETTING,
        ) from error


def _from_hub(name: str, wanted: tuple[str, ...]) -> dict[str, Path]:
    """The network comes last, so a model that has it on disk is complete."""
    from huggingface_hub import errors

    repository, _, given = name.partition("@")
    revision = given or None
    if name == PASSAGE_MODEL:
        revision, wanted = _DEFAULT_REVISION, (_TOKENIZER, _NETWORKS[0])
    try:
        files = {f: found for f in wanted if (found := hub_cache.find(repository, f, revision))}
        for file in wanted:
            if not files.keys().isdisjoint(_NETWORKS):
                break
            if file == wanted[0]:
                log.info("Downloading %s from the Hugging Face Hub. This happens once.", name)
            with contextlib.suppress(errors.RemoteEntryNotFoundError):
                files[file] = hub_cache.download(repository, file, revision)
    except (
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
        errors.HFValidationError,
    ) as error:
        raise UsageError(
            f"{_SETTING}: {name} is neither a folder nor a repository that you can access. Check "
            f"its name, or give --reset {_SETTING}.",
            _SETTING,
        ) from error
    except Exception as error:  # the HTTP library's own errors share no base with the Hub's
        raise RunError(
            f"The embedding model {name} is not on this machine, and cannot be downloaded "
            f"({hub_cache.download_cause(error)}). Check the network, or give a folder with "
            f"--set {_SETTING}=DIR."
        ) from error
    return files


def _listed_languages(card: Path) -> set[str]:
    from huggingface_hub import metadata_load

    metadata = metadata_load(card) or {}
    lists = (metadata.get(key) or [] for key in ("language", "language_bcp47"))
    codes = (code for each in lists for code in ([each] if isinstance(each, str) else each))
    # YAML reads Norwegian's code as false.
    return {str(code or "no").partition("-")[0] for code in codes} - {"multilingual"}
