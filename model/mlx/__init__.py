"""What every network on MLX needs. Import this package before MLX itself."""

import contextlib
import ctypes
import sys

# MLX's Linux wheel carries a reference BLAS, which is many times slower than OpenBLAS. Loaded
# first, the system's OpenBLAS takes its place.
if sys.platform == "linux" and "mlx.core" not in sys.modules:
    with contextlib.suppress(OSError):
        ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)
