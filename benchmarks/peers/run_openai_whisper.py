"""Transcribes 16 kHz mono files with openai-whisper in one process: float32, greedy, word times."""

import argparse
import json
from pathlib import Path

import soundfile
import torch
import whisper

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path, help="a .pt checkpoint named after its model")
parser.add_argument("result", type=Path, help="the JSON file to write")
parser.add_argument("files", nargs="+", type=Path)
parser.add_argument("--threads", type=int, required=True)
parser.add_argument("--language")
args = parser.parse_args()

torch.set_num_threads(args.threads)
model = whisper.load_model(str(args.model), device="cpu")
model.set_alignment_heads(whisper._ALIGNMENT_HEADS[args.model.stem])  # as loading by name does

results = {}
for file in args.files:
    samples, _ = soundfile.read(file, dtype="float32")
    result = model.transcribe(samples, language=args.language, fp16=False, word_timestamps=True)
    results[file.name] = {"text": result["text"]}
args.result.write_text(json.dumps(results))
