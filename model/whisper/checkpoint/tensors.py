"""Reads a checkpoint's tensors from the transformers or the MLX layout, under OpenAI's names."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from tapemill.model.weight_files import bfloat16, read_tensor
from tapemill.model.whisper.shapes import FRAMES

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
    r"^proj_out\.": "decoder.output.",
}
EMBEDDING, OUTPUT = "decoder.token_embedding.weight", "decoder.output.weight"


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMED.items():
        key = re.sub(pattern, replacement, key)
    return key


_ENCODER_POSITIONS = "encoder.positional_embedding"  # the MLX layout leaves them out
_FLOATS = {"F64", "F32", "F16", "BF16", "f8", "f4", "f2", "V2"}  # safetensors' names, and NumPy's


@dataclass(frozen=True)
class Quantised:
    """A tensor in MLX's affine quantisation: each group of a row is scale * code + bias."""

    codes: NDArray[np.uint32]  # each row is a little-endian stream of `bits`-bit numbers
    scales: NDArray[np.float32]
    biases: NDArray[np.float32]
    bits: int

    @property
    def group_size(self) -> int:
        return int(self.codes.shape[1] * 32 // self.bits // self.scales.shape[1])

    def expand(self) -> NDArray[np.float32]:
        data = np.pad(self.codes.view(np.uint8), ((0, 0), (0, 1)))
        byte, shift = np.divmod(np.arange(0, self.codes.shape[1] * 32, self.bits), 8)
        pairs = data[:, byte] | data[:, byte + 1].astype(np.uint16) << 8
        codes = (pairs >> shift.astype(np.uint16) & (1 << self.bits) - 1).reshape(
            *self.scales.shape, -1
        )
        values = codes * self.scales[..., None] + self.biases[..., None]
        return np.ascontiguousarray(values.reshape(len(codes), -1), np.float32)


class Tensors(Mapping[str, NDArray[np.float32]]):
    """Reads each tensor on demand, as float32. Convolutions are laid out as (out, kernel, in)."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._locations: dict[str, tuple[Path, str]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.unreadable: list[str] = []  # weights that are neither floats nor quantised as MLX does
        dtypes = {}
        for file in files:
            for key, kind, shape in _contents(file):
                name = _rename(key)
                self._locations[name], dtypes[name] = (file, key), kind
                self.shapes[name] = (shape[0], 3, shape[1]) if shape[2:] == (3,) else shape
        # The output layer is usually tied to the embedding. A file may then hold either, or both.
        if OUTPUT in self and (EMBEDDING not in self or self._are_equal(OUTPUT, EMBEDDING)):
            self._locations[EMBEDDING] = self._locations.pop(OUTPUT)
            self.shapes[EMBEDDING], dtypes[EMBEDDING] = self.shapes.pop(OUTPUT), dtypes.pop(OUTPUT)
        width = self.shapes.get("encoder.conv1.weight", (0,))[0]
        self.shapes.setdefault(_ENCODER_POSITIONS, (FRAMES, width))
        for name, kind in dtypes.items():
            if name.endswith(".weight") and kind not in _FLOATS:
                if all(
                    name.removesuffix("weight") + part in dtypes for part in ("scales", "biases")
                ):
                    self.shapes[name] = self.shapes[name][0], width * (4 if ".mlp2." in name else 1)
                else:
                    self.unreadable.append(f"{name} is {kind}")

    def quantised(self, name: str) -> Quantised | None:
        layer = name.removesuffix(".weight")
        if f"{layer}.scales" not in self._locations:
            return None
        codes = self._read(name)
        bits = codes.shape[1] * 32 // self.shapes[name][1]
        return Quantised(codes, self[f"{layer}.scales"], self[f"{layer}.biases"], bits)

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name == _ENCODER_POSITIONS and name not in self._locations:
            return _sinusoids(self.shapes[name][1])
        if quantised := self.quantised(name):
            return quantised.expand()
        tensor = self._read(name)
        return np.ascontiguousarray(
            tensor.swapaxes(1, 2) if tensor.shape[2:] == (3,) else tensor, np.float32
        )

    def __contains__(self, name: object) -> bool:
        return name in self.shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def _are_equal(self, first: str, second: str) -> bool:
        return np.array_equal(self._read(first), self._read(second))

    def _read(self, name: str) -> NDArray[Any]:
        """Reads one tensor, as it is stored."""
        file, key = self._locations[name]
        if file.suffix == ".npz":
            with np.load(file) as archive:
                tensor = archive[key]
            return np.asarray(tensor.view(bfloat16()) if tensor.dtype.kind == "V" else tensor)
        return read_tensor(file, key)


def _contents(file: Path) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Yields the key, type and shape of each tensor in a file, reading only the headers."""
    if file.suffix == ".npz":
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                with archive.open(member) as data:
                    old = np.lib.format.read_magic(data) == (1, 0)
                    read = (
                        np.lib.format.read_array_header_1_0
                        if old
                        else np.lib.format.read_array_header_2_0
                    )
                    shape, _, dtype = read(data)
                yield member.removesuffix(".npy"), dtype.str[1:], shape
        return
    with safe_open(file, "numpy") as stored:
        for key in stored.keys():  # noqa: SIM118 (not a dict)
            part = stored.get_slice(key)
            yield key, part.get_dtype(), tuple(part.get_shape())


def _sinusoids(width: int) -> NDArray[np.float32]:
    angles = np.outer(np.arange(FRAMES), 10_000.0 ** -np.linspace(0, 1, width // 2))
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)
