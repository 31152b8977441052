"""Transcribes files with Parakeet in transformers, in float32, each file in one piece."""

import argparse
import json
from pathlib import Path

import soundfile
import torch
from transformers import AutoModelForTDT, AutoProcessor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("result", type=Path, help="the JSON file to write")
parser.add_argument("files", nargs="+", help="mono, at 16 kHz")
parser.add_argument("--threads", type=int, required=True)
args = parser.parse_args()

torch.set_num_threads(args.threads)
processor, model = (
    AutoProcessor.from_pretrained(args.model),
    AutoModelForTDT.from_pretrained(args.model),
)
results = {}
for file in args.files:
    samples, rate = soundfile.read(file, dtype="float32")
    tokens = model.generate(**processor(samples, sampling_rate=rate, return_tensors="pt")).sequences
    results[Path(file).name] = {"text": processor.batch_decode(tokens, skip_special_tokens=True)[0]}
args.result.write_text(json.dumps(results))
