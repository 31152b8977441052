"""Keeps compiled kernels on disk, in place of Numba's own cache.

Numba runs whatever machine code it finds, so a damaged file would crash the process. It also
raises where it cannot write. Here either costs only the time to compile.
"""

import contextlib
import pickle
from pathlib import Path
from typing import Any

import xxhash
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from tapemill.disk import atomic_write

_CHECKSUM_BYTES = 16


class KernelCache(NullCache):  # type: ignore[misc]
    """Holds one function's machine code, in a file for each signature and target."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._file(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != xxhash.xxh3_128_digest(payload):
            return None
        context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        payload, file = serialize.dumps(compiled._reduce()), self._file(signature, compiled.codegen)
        with contextlib.suppress(OSError), atomic_write(file) as temporary:
            temporary.write_bytes(xxhash.xxh3_128_digest(payload) + payload)

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = xxhash.xxh3_128_hexdigest(repr((signature, codegen.magic_tuple())).encode())
        return self._folder / f"{self._name}-{key}.bin"
