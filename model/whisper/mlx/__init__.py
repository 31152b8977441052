"""Whisper's engine for Apple silicon, on MLX. It also runs, slowly, on MLX's CPU backend."""

import tapemill.model.mlx  # noqa: F401 (it must come before MLX itself)
