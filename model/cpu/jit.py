"""Compiles functions with Numba and keeps the machine code between runs."""

import functools
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import xxhash
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tapemill.configs.folders import home
from tapemill.model.cpu.compile_clock import COMPILING
from tapemill.model.cpu.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)


@functools.cache
def cpu_features() -> frozenset[str]:
    """Returns the CPU features that Numba compiles for: the host's, or NUMBA_CPU_FEATURES."""
    listed = numba.config.CPU_FEATURES
    if listed is None:
        listed = numba.core.codegen.get_host_cpu_features()
    return frozenset(name[1:] for name in listed.split(",") if name.startswith("+"))


@functools.cache
def _cache_folder() -> Path:
    # A kernel holds the code of all that it calls, so any edit makes a new folder.
    digest = xxhash.xxh3_64(f"{sys.version} {numba.__version__} {sorted(cpu_features())}".encode())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return home() / "kernels" / f"{llvmlite.binding.get_host_cpu_name()}-{digest.hexdigest()}"


class _Compilations(event.Listener):  # type: ignore[misc]
    """Times compilations, and logs the first, so that the user knows why nothing happens."""

    logged = False

    def on_start(self, compilation: Any) -> None:
        COMPILING.start()
        if not self.logged and compilation.data["dispatcher"].py_func.__module__.startswith(
            "tapemill"
        ):
            self.logged = True
            log.info("Compiling kernels for this CPU. They are cached, so this happens once.")

    def on_end(self, compilation: Any) -> None:
        COMPILING.stop()


event.register("numba:compile", _Compilations())


def _compile(function: Function, **options: bool) -> Function:
    jit = numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)
    compiled = jit(function)
    # Numba would compile the function again for each constant that a caller passes.
    typed = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: typed(
        tuple(numba.types.unliteral(kind) for kind in kinds), named
    )
    return cast(Function, compiled)


def warm_up() -> None:
    """Does Numba's one-off setup, which holds the GIL for 0.3 s. Call it while waiting anyway."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It releases the GIL, and cannot allocate."""
    compiled: Any = _compile(function, nogil=True)
    compiled._cache = KernelCache(_cache_folder(), f"{function.__module__}.{function.__qualname__}")
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compiles a function that only kernels call. Without a Python wrapper it compiles faster."""
    return _compile(function, no_cpython_wrapper=True)
