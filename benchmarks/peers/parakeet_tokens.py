"""Prints the tokens that transformers gives for two of the examples, as the tests expect them."""

import json
from pathlib import Path

import numpy as np
from transformers import AutoModelForTDT, AutoProcessor

from tapemill.model.hub import PARAKEET
from tapemill.stages.audio import AudioReader

processor, model = (
    AutoProcessor.from_pretrained(PARAKEET),
    AutoModelForTDT.from_pretrained(PARAKEET),
)
found = {}
with AudioReader() as reader:
    for name in "apples", "table":
        blocks = []
        reader.read(next(Path("examples/archive").rglob(f"{name}.*")), blocks.append)
        inputs = processor(np.concatenate(blocks), sampling_rate=16000, return_tensors="pt")
        tokens = model.generate(**inputs).sequences[0].tolist()
        found[name] = [token for token in tokens if token != model.config.blank_token_id]
print(json.dumps(found))
