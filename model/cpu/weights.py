"""Packs a network's weights for the tiles, and caches them on disk for the next run."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from tapemill.configs.folders import home
from tapemill.disk import atomic_write
from tapemill.model.cpu.matrix import PackedMatrices, aligned_zeros, new_matrices, padded
from tapemill.model.cpu.packing import pack
from tapemill.model.cpu.simd import LANES, Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, Tile

_PACKING = 1  # raise it when the packed weights change

log = logging.getLogger(__name__)

Linear = tuple[Floats, Floats]  # weights[column, depth], and a bias for each column


class WeightLoader:
    """Allocates the arrays, then fills them from the cached file or else from their sources."""

    def __init__(self, model: str, tile: Tile) -> None:
        self._model, self._tile = model, tile
        self._arrays: list[NDArray[Any]] = []
        self._steps: list[Callable[[], None]] = []

    def matrices(
        self, shape: tuple[int, int, int], source: Callable[[int], Linear], tile: Tile | None = None
    ) -> PackedMatrices:
        """Allocates a stack of [count, columns, depth], for which `source` gives each matrix."""
        count, columns, depth = shape
        matrices = new_matrices(tile or self._tile, count, columns, depth)

        def step() -> None:
            for index in range(count):
                weights = np.zeros((padded(columns), padded(depth)), np.float32)
                weights[:columns, :depth], matrices.bias[index, :columns] = source(index)
                pack(weights, matrices, index, aligned_zeros((padded(depth), LANES)))

        self._arrays += matrices
        self._steps.append(step)
        return matrices

    def array(
        self,
        shape: tuple[int, ...],
        source: Callable[[], NDArray[Any]],
        dtype: DTypeLike = np.float32,
    ) -> NDArray[Any]:
        self._arrays.append(array := aligned_zeros(shape, dtype))
        self._steps.append(lambda: np.copyto(array, source()))
        return array

    def load(self, digest: str) -> None:
        precision = "float32" if self._tile is FLOAT_TILE else "int8"
        path = home() / "weights" / f"{digest}-{precision}-{_PACKING}.bin"
        if self._read(path):
            return
        log.info("Packing the weights of %s for the CPU. This happens once.", self._model)
        for data in self._bytes():
            data[:] = 0  # clears what a damaged file left
        for step in self._steps:
            step()
        # If the file cannot be written, the weights are packed again next time.
        with (
            contextlib.suppress(OSError),
            atomic_write(path) as temporary,
            temporary.open("wb") as file,
        ):
            file.writelines(data.data for data in self._bytes())
            file.write(self._checksum())

    def _read(self, path: Path) -> bool:
        try:
            with path.open("rb") as file:
                for data in self._bytes():
                    file.readinto(data.data)
                return file.read() == self._checksum()
        except OSError:
            return False

    def _bytes(self) -> Iterator[NDArray[np.uint8]]:
        return (array.reshape(-1).view(np.uint8) for array in self._arrays)

    def _checksum(self) -> bytes:
        digest = xxhash.xxh3_128()
        for data in self._bytes():
            digest.update(data.data)
        return digest.digest()
