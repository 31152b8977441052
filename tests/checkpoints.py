"""Writes weights in the layouts that checkpoints come in."""

import json
import shutil
from pathlib import Path

import mlx.core as mx
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

from tapemill.model.whisper.checkpoint.checkpoint import expected_tensors


def tiny_file(name):
    return Path(hf_hub_download("openai/whisper-tiny", name))


def write_transformers(folder, change=lambda tensors: tensors, shards=1):
    """Writes whisper-tiny's own files, after passing its tensors through `change`."""
    folder.mkdir()
    for name in ("config.json", "generation_config.json", "vocab.json"):
        shutil.copy(tiny_file(name), folder)
    tensors = change(load_file(tiny_file("model.safetensors")))
    names = ["model.safetensors"]
    if shards > 1:
        names = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    weight_map = {key: names[number % shards] for number, key in enumerate(tensors)}
    for name in names:
        save_file({key: tensors[key] for key in tensors if weight_map[key] == name}, folder / name)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return str(folder)


def write_mlx(
    folder, tensors, heads=None, file="weights.safetensors", dtype=mx.float16, bits=None, group=64
):
    """Writes the MLX layout: no tokenizer or encoder positions, and alignment heads as a tensor."""
    folder.mkdir(exist_ok=True)
    arrays = {} if heads is None else {"alignment_heads": mx.array(heads)}
    for name, tensor in tensors.items():
        arrays[name] = mx.array(tensor).astype(dtype)
        if bits and name.endswith(".weight") and tensor.ndim == 2:
            layer = name.removesuffix("weight")
            arrays[name], arrays[layer + "scales"], arrays[layer + "biases"] = mx.quantize(
                arrays[name], group, bits
            )
    del arrays["encoder.positional_embedding"]
    config = {"model_type": "whisper"} | (
        {"quantization": {"group_size": group, "bits": bits}} if bits else {}
    )
    (folder / "config.json").write_text(json.dumps(config))
    if file.endswith(".npz"):
        mx.savez(str(folder / file), **arrays)
    else:
        mx.save_safetensors(str(folder / file), arrays)
    return str(folder)


def random_tensors(shapes, seed=0):
    rng = np.random.default_rng(seed)
    return {
        name: rng.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5)
        + ("ln" in name and "weight" in name)
        for name, shape in expected_tensors(shapes)
    }
