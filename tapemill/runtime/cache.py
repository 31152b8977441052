"""Keeps stage results as Arrow IPC files. An entry that is absent or damaged reads as None."""

import contextlib
import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import pyarrow as pa
import xxhash

from tapemill.configs.errors import OUT_OF_MEMORY, RunError, is_out_of_memory
from tapemill.disk import atomic_write

log = logging.getLogger(__name__)

DOWNLOADS = "samples"  # the folder that holds copies of S3 objects too


@dataclass(frozen=True)
class Key:
    owner: str  # the hash of a recording's content or a window's samples, which `forget` looks for
    digest: str  # of everything else that decides the result

    def __str__(self) -> str:
        return f"{self.owner}-{self.digest}"


@dataclass(frozen=True)
class Cache:
    """Each kind of entry has a folder. For the kinds in `redo`, only this run's entries count."""

    folder: Path
    run_id: str = ""
    redo: Collection[str] = ()
    read_only: bool = False  # damaged entries are then left where they are
    read_errors: set[str] = field(default_factory=set, compare=False)  # as the system names them

    def has(self, kind: str, key: Key) -> bool:
        """Says whether the entry exists. It is not read, so it may yet prove damaged."""
        if kind in self.redo:
            return self.read(kind, key, []) is not None
        return os.path.isfile(self.path(kind, key))  # noqa: PTH113 (it never raises)

    def read(self, kind: str, key: Key, numbers: Sequence[int]) -> list[pa.RecordBatch] | None:
        """Returns some of the entry's batches. They are mapped, not copied."""
        path = self.path(kind, key)
        try:
            with pa.memory_map(os.fsencode(path)) as file:
                reader = pa.ipc.open_file(file)
                earlier = (reader.schema.metadata or {}).get(b"run_id") != self.run_id.encode()
                if earlier and kind in self.redo:
                    return None
                return [_checked(reader, key, number) for number in numbers]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, pa.ArrowException) as error:
            if is_out_of_memory(error):
                raise RunError(OUT_OF_MEMORY) from error
            fault = "is damaged"
            if isinstance(error, OSError) and error.errno:
                self.read_errors.add(cause := os.strerror(error.errno))
                fault = f"cannot be read ({cause})"
            log.warning("The cache entry %s %s, and will be computed again.", path, fault)
            if not self.read_only:
                with contextlib.suppress(OSError):
                    path.unlink()
            return None

    @contextlib.contextmanager
    def writer(
        self, kind: str, key: Key, schema: pa.Schema
    ) -> Iterator[Callable[[pa.RecordBatch], None]]:
        """Yields a function that appends a batch. The entry appears if the block ends normally."""
        with (
            self.creating(self.path(kind, key)) as file,
            pa.ipc.new_file(file, schema.with_metadata({"run_id": self.run_id})) as writer,
        ):

            def append(batch: pa.RecordBatch) -> None:
                checksum = _checksum(key, writer.stats.num_record_batches, batch)
                writer.write_batch(batch, custom_metadata={b"checksum": checksum})

            yield append

    def path(self, kind: str, key: Key) -> Path:
        return self.folder / kind / key.owner[:2] / f"{key}.arrow"

    def temporary(self, hex_digits: str) -> Path:
        """Returns a place for a temporary file, which eviction removes if a kill leaves it."""
        return self.folder / DOWNLOADS / "00" / f".{hex_digits[:16]}.tmp"

    @contextlib.contextmanager
    def creating(self, path: Path) -> Iterator[IO[bytes]]:
        """Yields a file to write. If the cache is deleted meanwhile, the entry is simply lost."""
        with self.writing(), contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.suppress(FileNotFoundError))
            try:
                file = stack.enter_context(stack.enter_context(atomic_write(path)).open("wb"))
            except FileNotFoundError:
                file = stack.enter_context(Path(os.devnull).open("wb"))
            yield file

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Turns a failure to write into an error that names the cache and the way out."""
        try:
            yield
        except OSError as error:
            raise RunError(
                f"The cache in {self.folder} cannot be written: {error.strerror or error}. "
                "Free some space or give --cache another folder; what is done is kept."
            ) from error


def _checked(reader: pa.ipc.RecordBatchFileReader, key: Key, number: int) -> pa.RecordBatch:
    batch, metadata = reader.get_batch_with_custom_metadata(number)
    batch.validate(full=True)
    if metadata is None or metadata.get(b"checksum") != _checksum(key, number, batch):
        raise ValueError("wrong checksum")
    return batch


def _checksum(key: Key, number: int, batch: pa.RecordBatch) -> bytes:
    """Hashes a batch and its place, because Arrow itself does not notice flipped bits."""
    columns = [(field.name, str(field.type)) for field in batch.schema]
    hashed = xxhash.xxh3_64(f"{key} {number} {columns}".encode())
    hashed.update(batch.serialize())
    return hashed.hexdigest().encode()
