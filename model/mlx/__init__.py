"""What every network on MLX needs. Import this package before MLX itself."""

import contextlib
import ctypes
import os
import sys

from tapemill.threads import ThreadPool

MLX_THREAD = ThreadPool(1)  # it owns every array, as a graph made in one thread fails in another
# Without a limit, MLX keeps freed buffers of every shape that it has seen.
BUFFER_CACHE_BYTES = 512 << 20

# On CUDA, MLX throws once a process has met 512 shapes of attention, as any long run does. It
# also rounds float32 products to TF32 unless told not to.
os.environ.setdefault("MLX_ENABLE_CACHE_THRASHING_CHECK", "0")
os.environ.setdefault("MLX_ENABLE_TF32", "0")

# MLX's Linux wheel carries a reference BLAS, which is many times slower than OpenBLAS. Loaded
# first, the system's OpenBLAS takes its place.
if sys.platform == "linux" and "mlx.core" not in sys.modules:
    with contextlib.suppress(OSError):
        ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)
