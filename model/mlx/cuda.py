"""Finds out whether MLX's CUDA build can run here."""

import mlx.core as mx


def has_device() -> bool:
    return bool(mx.cuda.is_available())
