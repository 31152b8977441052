"""Transcribes files with faster-whisper in one process, with word times."""

import argparse
import json
from pathlib import Path

from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder made by ct2-transformers-converter")
parser.add_argument("result", type=Path, help="the JSON file to write")
parser.add_argument("files", nargs="+")
parser.add_argument("--threads", type=int, required=True)
parser.add_argument("--beams", type=int, default=1, help="above 1 it is sequential, not batched")
parser.add_argument("--language")
args = parser.parse_args()

whisper = WhisperModel(args.model, device="cpu", compute_type="int8", cpu_threads=args.threads)
options = {"beam_size": args.beams, "language": args.language, "word_timestamps": True}
if args.beams == 1:
    whisper, options["batch_size"] = BatchedInferencePipeline(whisper), 8

results = {}
for file in args.files:
    try:
        samples = decode_audio(file)
    except Exception as error:  # PyAV's own, or an IndexError for a file without audio
        results[Path(file).name] = {"text": "", "error": repr(error)}
        continue
    segments, info = whisper.transcribe(samples, **options)
    segments = list(segments)
    results[Path(file).name] = {
        "language": info.language,
        "text": "".join(segment.text for segment in segments),
        "segments": [(segment.start, segment.end) for segment in segments],
        "words": [(w.start, w.end, w.word) for segment in segments for w in segment.words],
    }
args.result.write_text(json.dumps(results))
