"""Opens a model's files of weights, reads tensors from them, and hashes those."""

import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tapemill.configs.errors import OUT_OF_MEMORY, RunError, UsageError, is_out_of_memory
from tapemill.configs.folders import home
from tapemill.disk import atomic_write
from tapemill.model.hub import check_config, locate, weight_files

Model = TypeVar("Model")


def open_model(name: str, load: Callable[[str, Path, str], Model]) -> Model:
    """Returns `load(name, folder, stamp)`. The stamp changes whenever the files of weights do."""
    try:
        folder = locate(name)
        check_config(name, folder / "config.json")
        files = weight_files(folder)
        if not files:
            raise UsageError(
                f"Model {name} has no weights that tapemill reads. It needs safetensors: convert a "
                "PyTorch file with transformers' save_pretrained, or check the folder's name."
            )
        stamps = tuple(
            (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files
        )
        return load(name, folder, xxhash.xxh3_128_hexdigest(repr(stamps).encode()))
    except (OSError, ValueError, KeyError, EOFError, SafetensorError, BadZipFile) as error:
        if is_out_of_memory(error):
            raise RunError(OUT_OF_MEMORY) from error
        raise RunError(
            f"Model {name} is incomplete or damaged ({error}). "
            "Copy it again, or delete it from the Hugging Face cache to download it again."
        ) from error


def read_tensor(file: Path, key: str) -> NDArray[Any]:
    """Opens the safetensors file anew each time, or all of it would stay resident."""
    with safe_open(file, "numpy") as stored:
        if stored.get_slice(key).get_dtype() == "BF16":
            bfloat16()  # registers the type with NumPy
        return np.asarray(stored.get_tensor(key))


def bfloat16() -> Any:
    import ml_dtypes  # it takes over a second, and few checkpoints need it

    return ml_dtypes.bfloat16


def cached_digests(
    stamp: str, tensors: Mapping[str, NDArray[np.float32]], groups: Sequence[Sequence[str]]
) -> list[str]:
    """Returns a hash of each group's values. They are kept, as hashing reads every weight."""
    path = home() / "weights" / f"{stamp}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        if len(digests := list(json.loads(path.read_bytes()))) == len(groups):
            return digests
    hashes = [xxhash.xxh3_128() for _ in groups]
    for own, keys in zip(hashes, groups, strict=True):
        for key in keys:
            own.update(tensors[key].data)
    digests = [each.hexdigest() for each in hashes]
    with contextlib.suppress(OSError), atomic_write(path) as temporary:
        temporary.write_text(json.dumps(digests))
    return digests
