"""Detects Arm's dot product instruction, and lets LLVM use it.

LLVM may leave it out of the host's features: it lists none on macOS, and only a few on Linux.
"""

import platform
from pathlib import Path

import numba

from tapemill.model.cpu.simd import Value

_CPU_INFO = Path("/proc/cpuinfo")


def unlisted_features() -> frozenset[str]:
    """Returns the features that only the OS reports, or none if NUMBA_CPU_FEATURES is set."""
    if numba.config.CPU_FEATURES is not None or platform.machine() not in ("arm64", "aarch64"):
        return frozenset()
    apple = platform.system() == "Darwin"  # every Arm Mac has it
    found = apple or (_CPU_INFO.exists() and "asimddp" in _CPU_INFO.read_text().split())
    return frozenset({"dotprod"} if found else ())


def allow_dot_product(builder: Value) -> None:
    """Enables `dotprod` in the function being built. Otherwise LLVM aborts on unknown CPUs."""
    listed = numba.config.CPU_FEATURES
    if listed is None:
        listed = numba.core.codegen.get_host_cpu_features()
    # The attribute replaces Numba's list, which may turn off what the system does not support.
    features = f"{listed},+dotprod".lstrip(",")
    # llvmlite's own `add` refuses attributes that have a value.
    set.add(builder.function.attributes, f'"target-features"="{features}"')
