"""A checkpoint's tensors under OpenAI's names, read one at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

_RENAMED = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    r"\.self_attn_layer_norm\.": ".attn_ln.",
    r"\.encoder_attn_layer_norm\.": ".cross_attn_ln.",
    r"\.final_layer_norm\.": ".mlp_ln.",
    r"\.self_attn\.": ".attn.",
    r"\.encoder_attn\.": ".cross_attn.",
    r"\.q_proj\.": ".query.",
    r"\.k_proj\.": ".key.",
    r"\.v_proj\.": ".value.",
    r"\.out_proj\.": ".out.",
    r"\.fc(\d)\.": r".mlp\1.",
    r"^encoder\.layer_norm\.": "encoder.ln_post.",
    r"^decoder\.layer_norm\.": "decoder.ln.",
    r"\.embed_tokens\.": ".token_embedding.",
    r"\.embed_positions\.weight": ".positional_embedding",
}


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMED.items():
        key = re.sub(pattern, replacement, key)
    return key


class Tensors(Mapping[str, NDArray[np.float32]]):
    """Convolutions come as (out, kernel, in)."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._places: dict[str, tuple[Path, str]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for file in files:
            with safe_open(file, "numpy") as stored:
                for key in stored.keys():  # noqa: SIM118 (not a dict)
                    name, shape = _rename(key), tuple(stored.get_slice(key).get_shape())
                    self._places[name] = file, key
                    self.shapes[name] = (shape[0], shape[2], shape[1]) if len(shape) == 3 else shape

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        file, key = self._places[name]
        with safe_open(
            file, "numpy"
        ) as stored:  # for each tensor, or the whole file stays resident
            tensor = stored.get_tensor(key)
        return np.ascontiguousarray(
            tensor.swapaxes(1, 2) if tensor.ndim == 3 else tensor, np.float32
        )

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
