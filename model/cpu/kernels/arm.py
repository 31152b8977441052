"""Finds Arm's dot product, which LLVM leaves out of the host's features, and lets LLVM use it.

LLVM lists no features at all on macOS, and only a few on Linux.
"""

import platform
from pathlib import Path

import numba

from tapemill.model.cpu.kernels.simd import Value

_CPU_INFO = Path("/proc/cpuinfo")


def unlisted_features() -> frozenset[str]:
    """What the operating system says that the CPU has, unless the user has listed its features."""
    if numba.config.CPU_FEATURES is not None or platform.machine() not in ("arm64", "aarch64"):
        return frozenset()
    apple = platform.system() == "Darwin"  # every Arm Mac has it
    found = apple or (_CPU_INFO.exists() and "asimddp" in _CPU_INFO.read_text().split())
    return frozenset({"dotprod"} if found else ())


def allow_dot_product(builder: Value) -> None:
    """Without this, LLVM aborts the process on a CPU too new for it to know by name."""
    listed = numba.config.CPU_FEATURES
    if listed is None:
        listed = numba.core.codegen.get_host_cpu_features()
    # The attribute replaces Numba's list, which may turn off what the system does not support.
    features = f"{listed},+dotprod".lstrip(",")
    # llvmlite's own `add` refuses attributes that have a value.
    set.add(builder.function.attributes, f'"target-features"="{features}"')
