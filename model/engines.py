"""Chooses between the CPU engine and MLX, for any network."""

import contextlib
import functools
import importlib.metadata
import platform

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import EngineSettings

_PRECISIONS = {"cpu": ("auto", "int8", "float32"), "mlx": ("auto", "float16", "float32")}


def engine_name(settings: EngineSettings) -> str:
    """Returns `cpu` or `mlx`. `auto` means MLX where it has a GPU, unless the precision is int8."""
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    names = ("mlx", "cpu") if apple or (settings.name == "auto" and _has_cuda()) else ("cpu",)
    for name in names if settings.name == "auto" else (settings.name,):
        if settings.precision in _PRECISIONS[name]:
            return name
    other = "cpu" if name == "mlx" else "mlx"
    raise UsageError(
        f"--precision {settings.precision} needs --engine {other}. "
        f"The {name} engine runs in {' or '.join(_PRECISIONS[name][1:])}."
    )


@functools.cache
def _has_cuda() -> bool:
    """Says whether MLX's CUDA build is installed and has a device. No other build is imported."""
    for version in (12, 13):
        with contextlib.suppress(ImportError, RuntimeError):  # not installed, or with no driver
            importlib.metadata.distribution(f"mlx-cuda-{version}")
            from tapemill.model.mlx.cuda import has_device

            return has_device()
    return False


def no_mlx(error: ImportError) -> UsageError:
    return UsageError(
        f"--engine mlx: MLX cannot be imported ({error}). "
        "Install tapemill with its `mlx` extra, or use --engine cpu."
    )
