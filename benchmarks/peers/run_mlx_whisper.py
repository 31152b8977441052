"""Transcribes files with mlx_whisper in one process, with word times."""

import argparse
import json
from pathlib import Path

import mlx_whisper

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder in the MLX layout")
parser.add_argument("result", type=Path, help="the JSON file to write")
parser.add_argument("files", nargs="+")
parser.add_argument("--precision", required=True)
args = parser.parse_args()

options = {"language": "en", "word_timestamps": True, "fp16": args.precision == "float16"}
results = {
    Path(file).name: {
        "text": mlx_whisper.transcribe(file, path_or_hf_repo=args.model, **options)["text"]
    }
    for file in args.files
}
args.result.write_text(json.dumps(results))
