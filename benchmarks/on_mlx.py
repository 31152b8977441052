"""Compares the MLX engine with mlx_whisper: whole processes, the same weights, word times on.

On a GPU it transcribes all of `longform` in float16. On MLX's CPU backend it transcribes one
recording in float32, and preloads OpenBLAS for both tools, as MLX's own BLAS is unoptimised.
mlx_whisper needs ffmpeg.
"""

import ctypes.util
import json
import os
import sys
import tempfile
from pathlib import Path

import mlx.core as mx
import numpy as np
from safetensors.numpy import save_file

from benchmarks import harness
from tapemill.model.whisper.checkpoint import load_checkpoint
from tapemill.model.whisper.shapes import FRAMES, POSITIONS


def convert(model: str, folder: Path, precision: str) -> None:
    checkpoint = load_checkpoint(model)
    shapes, tensors = checkpoint.shapes, checkpoint.tensors
    weights = {
        name: tensors[name].astype(precision)
        for name in tensors
        if name != "encoder.positional_embedding"
    }
    save_file(
        weights | {"alignment_heads": np.array(checkpoint.alignment_heads)},
        folder / "weights.safetensors",
    )
    config = {"n_mels": shapes.n_mels, "n_vocab": shapes.vocabulary}
    for half, length, layers in (
        ("audio", FRAMES, shapes.encoder_layers),
        ("text", POSITIONS, shapes.decoder_layers),
    ):
        sizes = {"ctx": length, "state": shapes.width, "head": shapes.heads, "layer": layers}
        config |= {f"n_{half}_{name}": size for name, size in sizes.items()}
    (folder / "config.json").write_text(json.dumps(config))


def main() -> None:
    args = harness.arguments(__doc__).parse_args()
    folder, on_gpu = args.data / "longform", mx.default_device().type == mx.gpu
    files = sorted(folder.glob("*.flac")) if on_gpu else [folder / "1688-142285.flac"]
    precision = "float16" if on_gpu else "float32"
    if not on_gpu:
        os.environ["LD_PRELOAD"] = ctypes.util.find_library("openblas") or sys.exit(
            "Install OpenBLAS."
        )
    with tempfile.TemporaryDirectory() as model:
        convert(args.model, Path(model), precision)
        flags = "--model", model, "--engine", "mlx", "--precision", precision, "--language", "en"
        harness.warm_up(*flags)
        results = {
            "mlx_whisper": harness.run_peer("mlx_whisper", model, files, "--precision", precision),
            "tapemill": harness.run_tapemill(files, *flags),
        }
        if on_gpu:
            results["with a draft"] = harness.run_tapemill(files, *flags, "--draft", "always")
    harness.compare(args.model, folder, results)
    sys.exit(
        not harness.check(
            "no slower", results["tapemill"].cost.seconds <= results["mlx_whisper"].cost.seconds
        )
    )


if __name__ == "__main__":
    main()
