"""Finds out whether MLX's CUDA build can run here."""

import mlx.core as mx


def has_device() -> bool:
    """`is_available` alone says only that this is the CUDA build."""
    return bool(mx.cuda.is_available() and mx.device_count(mx.gpu))
