"""Stage results as Arrow IPC files. An entry that is absent or damaged reads as None."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from pydantic import TypeAdapter

from tapemill.configs.errors import RunError
from tapemill.configs.files import replacing
from tapemill.configs.hashing import digest
from tapemill.configs.settings import Stage

Record = TypeVar("Record")
Kind = Stage | Literal["samples", "levels", "language"]

log = logging.getLogger(__name__)

_MADE_BY: Mapping[Kind, Stage] = {"samples": "audio", "levels": "mel", "language": "decode"}
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def owned(owner: str | None, *parts: object) -> str:
    """An entry's key starts with its content's or its window's hash, so `forget` can find it."""
    return f"{owner}-{digest(*parts)}"


@dataclasses.dataclass(frozen=True)
class Cache:
    """For a stage in `redo`, only entries that this run wrote count."""

    folder: Path
    run_id: str = ""
    redo: Collection[Stage] = ()

    def has(self, kind: Kind, key: str) -> bool:
        """Without reading it, so it may yet prove damaged."""
        if _MADE_BY.get(kind, kind) in self.redo:
            return self._batches(kind, key, []) is not None
        return self.path(kind, key).is_file()

    def read(self, kind: Kind, key: str, record: type[Record]) -> Record | None:
        batches = self._batches(kind, key, [0])
        adapter: TypeAdapter[Record] = _adapter(record)
        return adapter.validate_python(batches[0].to_pylist()[0]) if batches else None

    def write(self, kind: Kind, key: str, record: Any) -> None:
        """`record` is a dataclass of numbers, text and tuples."""
        batch = pa.RecordBatch.from_pylist([_adapter(type(record)).dump_python(record)])
        with self._writer(kind, key, batch.schema) as append:
            append(batch)

    def read_blocks(
        self, kind: Kind, key: str, numbers: Sequence[int]
    ) -> list[NDArray[Any]] | None:
        """Some of the entry's blocks, flat. They are mapped, not copied."""
        batches = self._batches(kind, key, numbers)
        return None if batches is None else [batch["values"].to_numpy() for batch in batches]

    @contextlib.contextmanager
    def block_writer(
        self, kind: Kind, key: str, dtype: type[np.generic]
    ) -> Iterator[Callable[[NDArray[Any]], None]]:
        """The entry appears only if the block ends without an error."""
        schema = pa.schema([("values", pa.from_numpy_dtype(dtype))])
        with self._writer(kind, key, schema) as append:
            yield lambda block: append(pa.record_batch([block.ravel()], schema=schema))

    def read_matrix(self, kind: Kind, key: str, rows: int) -> NDArray[Any] | None:
        blocks = self.read_blocks(kind, key, [0])
        return blocks[0].reshape(rows, -1) if blocks else None

    def write_matrix(self, kind: Kind, key: str, matrix: NDArray[Any]) -> None:
        with self.block_writer(kind, key, matrix.dtype.type) as append:
            append(matrix)

    def path(self, kind: Kind, key: str) -> Path:
        return self.folder / kind / key[:2] / f"{key}.arrow"

    def keys(self, kind: Kind, owner: str) -> list[str]:
        return [file.stem for file in self.path(kind, owner).parent.glob(f"{owner}-*.arrow")]

    def _batches(self, kind: Kind, key: str, numbers: Sequence[int]) -> list[pa.RecordBatch] | None:
        path = self.path(kind, key)
        try:
            with pa.memory_map(os.fsencode(path)) as file:
                reader = pa.ipc.open_file(file)
                stale = (reader.schema.metadata or {}).get(b"run_id") != self.run_id.encode()
                if stale and _MADE_BY.get(kind, kind) in self.redo:
                    return None
                return [_checked(reader, key, number) for number in numbers]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, pa.ArrowException):
            log.warning("The cache entry %s is damaged, and will be computed again.", path)
            with contextlib.suppress(OSError):
                path.unlink()
            return None

    @contextlib.contextmanager
    def _writer(
        self, kind: Kind, key: str, schema: pa.Schema
    ) -> Iterator[Callable[[pa.RecordBatch], None]]:
        with (
            self.writing(),
            replacing(self.path(kind, key)) as temporary,
            temporary.open("wb") as file,
            pa.ipc.new_file(file, schema.with_metadata({"run_id": self.run_id})) as writer,
        ):

            def append(batch: pa.RecordBatch) -> None:
                checksum = _checksum(key, writer.stats.num_record_batches, batch)
                writer.write_batch(batch, custom_metadata={b"checksum": checksum})

            yield append

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"The cache in {self.folder} cannot be written: {error.strerror or error}. "
                "Free some space or give --cache another folder; what is done is kept."
            ) from error


def _checked(reader: pa.ipc.RecordBatchFileReader, key: str, number: int) -> pa.RecordBatch:
    batch, notes = reader.get_batch_with_custom_metadata(number)
    batch.validate(full=True)
    if notes is None or notes.get(b"checksum") != _checksum(key, number, batch):
        raise ValueError("wrong checksum")
    return batch


def _checksum(key: str, number: int, batch: pa.RecordBatch) -> bytes:
    """Arrow itself does not notice flipped bits."""
    columns = [(field.name, str(field.type)) for field in batch.schema]
    hashed = xxhash.xxh3_64(f"{key} {number} {columns}".encode())
    hashed.update(batch.serialize())
    return hashed.hexdigest().encode()
