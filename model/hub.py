"""Resolves a model's name to a folder, and downloads only what is missing."""

import contextlib
import difflib
import functools
import itertools
import json
import logging
import re
from pathlib import Path

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.folders import expand_user
from tapemill.model import hub_cache
from tapemill.model.hub_cache import download_cause

_OPENAI = ["tiny", "base", "small", "medium", "large-v2", "large-v3", "large-v3-turbo"]
_OPENAI += ["tiny.en", "base.en", "small.en", "medium.en"]
_DISTILLED = ["small.en", "medium.en", "large-v2", "large-v3", "large-v3.5"]
REPOSITORIES = {
    **{name: f"openai/whisper-{name}" for name in _OPENAI},
    **{f"distil-{name}": f"distil-whisper/distil-{name}" for name in _DISTILLED},
    "large-v1": "openai/whisper-large",
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
}

PARAKEET, PARAKEET_TYPE = "nvidia/parakeet-tdt-0.6b-v3", "parakeet_tdt"

_SHARD_INDEX = "model.safetensors.index.json"
_WEIGHTS = ("model.safetensors", _SHARD_INDEX, "weights.safetensors", "weights.npz")
_HEADS = "generation_config.json"
VOCABULARY_FILES = ("vocab.json", "tokenizer.json")

log = logging.getLogger(__name__)


def weight_files(folder: Path) -> list[Path]:
    """Returns the weight files that a folder should hold, or [] if it has no weights or index."""
    name = next((name for name in _WEIGHTS if (folder / name).is_file()), None)
    if name != _SHARD_INDEX:
        return [folder / name] if name else []
    shards = json.loads((folder / name).read_bytes())["weight_map"].values()
    return [folder / Path(shard).name for shard in sorted(set(shards))]


def check_name(name: str) -> None:
    """Raises a UsageError unless `name` is a known model, a folder or a repository's name."""
    if name in REPOSITORIES or expand_user(name).is_dir():
        return
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?", name) and not Path(name).exists():
        return
    if name.endswith(".pt"):
        raise UsageError(
            f"Model {name} is a PyTorch file, which tapemill does not read. Give the model's name, "
            "such as small, or a folder that holds it as safetensors."
        )
    if "/" in name or Path(name).exists():
        raise UsageError(
            f"Model {name} is not a folder. Give the folder that holds its config.json."
        )
    nearest = difflib.get_close_matches(name, [*REPOSITORIES, "parakeet"], 1, 0)[0]
    raise UsageError(
        f"There is no model named {name!r}. Did you mean {nearest}? "
        "A Hub repository (owner/name) or a folder works too."
    )


def check_config(name: str, config: Path) -> None:
    content = json.loads(config.read_bytes()) if config.is_file() else {}
    if "lang_ids" in content and "d_model" not in content:  # some repositories hold both forms
        raise UsageError(f"Model {name} is converted for faster-whisper. Give the original model.")
    if content.get("model_type", "whisper") not in ("whisper", PARAKEET_TYPE):
        raise UsageError(
            f"Model {name} is not Whisper but {content['model_type']}. Choose a Whisper model, "
            "such as small, or parakeet."
        )


@functools.cache
def is_parakeet(name: str) -> bool:
    """Goes by the model's config.json. If that cannot be had, loading the model says why."""
    repository, _, revision = name.partition("@")
    if name in REPOSITORIES or repository in ("parakeet", PARAKEET):
        return name not in REPOSITORIES
    with contextlib.suppress(Exception):  # the HTTP library's errors share no base with the Hub's
        if not (config := expand_user(name) / "config.json").is_file():
            check_name(name)
            where = repository, "config.json", revision or None
            config = hub_cache.find(*where) or hub_cache.download(*where)
        return bool(json.loads(config.read_bytes())["model_type"] == PARAKEET_TYPE)
    return False


def locate(name: str, weights: bool = True) -> Path:
    """Returns the model's folder. Without `weights`, only its small files are downloaded."""
    check_name(name)
    if not (folder := _local_folder(name)):
        return _download(REPOSITORIES.get(name, name), weights)
    if folder != expand_user(name):
        _complete(repository_of(name), folder)
    return folder


def repository_of(name: str) -> str:
    """Returns the Hub repository that a model's name stands for, without any `@revision`."""
    return REPOSITORIES.get(name, name).partition("@")[0]


@functools.cache
def _complete(repository: str, snapshot: Path) -> None:
    """Fetches the alignment heads, which a program that cached only the weights has left out."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cache = snapshot.parents[2]
    if try_to_load_from_cache(repository, _HEADS, cache, snapshot.name) is None:
        try:
            hf_hub_download(
                repository, _HEADS, revision=snapshot.name, cache_dir=cache, token=hub_cache.token()
            )
        except errors.RemoteEntryNotFoundError:
            return
        except Exception as error:
            log.warning(
                "%s of %s cannot be downloaded (%s), so word times will be less exact.",
                _HEADS,
                repository,
                download_cause(error),
            )


def _local_folder(name: str) -> Path | None:
    if name not in REPOSITORIES and expand_user(name).is_dir():
        return expand_user(name)
    return _on_disk(REPOSITORIES.get(name, name))


def is_local(name: str) -> bool:
    """Says whether the model can be loaded without downloading its weights."""
    return _local_folder(name) is not None


def is_available(name: str) -> bool:
    """Says whether a named model is on disk or on the Hub, waiting at most 5 s for the Hub."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if _on_disk(REPOSITORIES[name]):
        return True
    try:
        get_hf_file_metadata(
            hf_hub_url(REPOSITORIES[name], "config.json"), token=hub_cache.token(), timeout=5
        )
    except Exception:
        return False
    return True


def borrow_vocabulary(name: str, english_only: bool) -> Path:
    """Returns another model's vocabulary file, for a model that has no tokenizer files.

    The `.en` models have the text tokens of GPT-2.
    """
    source = "openai-community/gpt2" if english_only else REPOSITORIES["tiny"]
    family = [each for each in REPOSITORIES.values() if each.endswith(".en") == english_only]
    for repository, file in itertools.product([source, *family], VOCABULARY_FILES):
        if found := hub_cache.find(repository, file):
            return found
    try:
        return hub_cache.download(source, "vocab.json")
    except Exception as error:
        raise RunError(
            f"Model {name} has no vocabulary file, and the one from {source} cannot be downloaded "
            f"({download_cause(error)}). Check the network, or copy its vocab.json into the "
            "model's folder."
        ) from error


def _on_disk(repository: str) -> Path | None:
    repository, _, revision = repository.partition("@")
    if not (config := hub_cache.find(repository, "config.json", revision or None)):
        return None
    files = weight_files(config.parent)
    return config.parent if files and all(file.is_file() for file in files) else None


def _download(repository: str, weights: bool) -> Path:
    """Downloads a repository. Weights come last, so a folder that has them is complete."""
    from huggingface_hub import errors

    def fetch(file: str) -> Path | None:
        name, _, revision = repository.partition("@")
        try:
            return hub_cache.download(name, file, revision or None)
        except errors.RemoteEntryNotFoundError:
            return None

    what = repository if weights else f"the vocabulary of {repository}"
    log.info("Downloading %s from the Hugging Face Hub. It is cached, so this happens once.", what)
    try:
        if (config := fetch("config.json")) is None:
            raise UsageError(f"Model {repository} has no config.json. Choose a Whisper model.")
        check_config(repository, config)
        fetch(_HEADS)
        any(map(fetch, ["tokenizer.json"] if is_parakeet(repository) else VOCABULARY_FILES))
        if weights:
            any(fetch(file) for file in _WEIGHTS)
            for shard in weight_files(config.parent):
                fetch(shard.name)
    except errors.GatedRepoError as error:
        raise RunError(
            f"Model {repository} is gated. Accept its terms on its page on huggingface.co, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UsageError(
            f"Model {repository} is neither a folder nor a repository that you can access. "
            "Check its name; for a private one, run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise UsageError(
            f"Model {repository} has no such revision. Give a branch, a tag or a commit."
        ) from error
    except UsageError:
        raise
    except Exception as error:  # the HTTP library's own errors share no base with the Hub's
        raise RunError(
            f"Model {repository} is not on this machine, or is incomplete, and cannot be "
            f"downloaded ({download_cause(error)}). Check the network and the free space "
            "(HF_HOME moves the downloads), or give --model a folder."
        ) from error
    return config.parent
