"""The ways in which a stage's results are laid out in the cache."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from tapemill.runtime.cache import Cache, Key

Result = TypeVar("Result")

_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True, eq=False)
class Storage(ABC, Generic[Result]):
    """One kind of cache entry, which has a folder named `kind`."""

    kind: str
    rank: int  # eviction deletes the kinds of a lower rank first

    # A bulky entry may be evicted once its window is done, as `export` does not read it.
    bulky: bool = False
    memoize: bool = False  # entries are small and often read, so recent ones stay in memory
    cost: float = 0  # the share of a window's time that goes into making one, for the progress bar
    attachments: tuple["Storage[Any]", ...] = ()  # other kinds that its stage writes, under one key

    @abstractmethod
    def read(self, cache: Cache, key: Key) -> Result | None: ...

    @abstractmethod
    def write(self, cache: Cache, key: Key, result: Result) -> None: ...

    def owners_in(self, cache: Cache, key: Key) -> Iterable[str]:
        """Returns the hashes of the windows that an entry lists, which `forget` follows."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordStorage(Storage[Result]):
    """Stores a dataclass of numbers, text, tuples and other such dataclasses as one Arrow row."""

    record: type[Result]
    owners: Callable[[Result], Iterable[str]] | None = None

    def read(self, cache: Cache, key: Key) -> Result | None:
        adapter: TypeAdapter[Result] = _adapter(self.record)
        with contextlib.suppress(ValidationError):  # another release wrote other fields
            if batches := cache.read(self.kind, key, [0]):
                return adapter.validate_python(batches[0].to_pylist()[0])
        return None

    def write(self, cache: Cache, key: Key, result: Result) -> None:
        batch = pa.RecordBatch.from_pylist([_adapter(self.record).dump_python(result)])
        with cache.writer(self.kind, key, batch.schema) as append:
            append(batch)

    def owners_in(self, cache: Cache, key: Key) -> Iterable[str]:
        if self.owners and (result := self.read(cache, key)):
            return self.owners(result)
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayStorage(Storage[NDArray[Any]]):
    """Stores an array of the given `shape`, or a long one in blocks that are read separately."""

    shape: tuple[int, ...] = (-1,)

    def read(self, cache: Cache, key: Key) -> NDArray[Any] | None:
        blocks = self.read_blocks(cache, key, [0])
        return blocks[0].reshape(self.shape) if blocks else None

    def write(self, cache: Cache, key: Key, result: NDArray[Any]) -> None:
        with self.block_writer(cache, key, result.dtype.type) as append:
            append(result)

    def read_blocks(
        self, cache: Cache, key: Key, numbers: Sequence[int]
    ) -> list[NDArray[Any]] | None:
        batches = cache.read(self.kind, key, numbers)
        return None if batches is None else [batch["values"].to_numpy() for batch in batches]

    @contextlib.contextmanager
    def block_writer(
        self, cache: Cache, key: Key, dtype: type[np.generic]
    ) -> Iterator[Callable[[NDArray[Any]], None]]:
        schema = pa.schema([("values", pa.from_numpy_dtype(dtype))])
        with cache.writer(self.kind, key, schema) as append:
            yield lambda block: append(pa.record_batch([block.ravel()], schema=schema))
