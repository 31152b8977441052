"""Measures what merging frames saves and costs, against the same model in int8 without it."""

import time
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.harness import read_samples
from benchmarks.padding import Clip, greedy, logprobs
from benchmarks.transcripts import INTERVIEW, MEETING
from tapemill.configs.settings import SEGMENTATION_MODEL, VadSettings
from tapemill.model.cpu.tiles import choose_tile
from tapemill.model.loudness import frame_energies
from tapemill.model.speakers.networks import SEGMENTATION
from tapemill.model.speakers.segmentation import even_chunks
from tapemill.model.whisper.checkpoint import load_checkpoint
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.model.whisper.features import distinct_rows
from tapemill.model.whisper.mel import log_mel
from tapemill.model.whisper.merge_plan import Merging, choose_merging
from tapemill.stages.vad import pyannote
from tapemill.threads import available_cores, shared_pool
from tapemill.types import SAMPLE_RATE

WINDOW = 28 * SAMPLE_RATE


def without_pauses(samples: np.ndarray) -> np.ndarray:
    """Returns what the default VAD puts to the model."""
    chunks = even_chunks(SEGMENTATION.load(SEGMENTATION_MODEL), samples, shared_pool(1))
    sections, energies = [((0, len(samples)), chunks)], frame_energies([samples])
    regions, _ = pyannote.find_regions(sections, energies, len(samples), VadSettings())
    return np.concatenate([samples[start:end] for start, end in regions])


def windows(file: Path, count: int) -> list[Clip]:
    samples = without_pauses(read_samples(file))
    starts = np.linspace(0, max(len(samples) - WINDOW, 0), count + 2, dtype=int)[1:-1]
    return [(samples[start : start + WINDOW], "en") for start in starts]


def sets(data: Path, count: int) -> dict[str, list[Clip]]:
    """Returns `count` windows of each kind. A language's sentences are joined into one."""
    languages = []
    for folder in sorted(data.glob("languages/*"))[::-1][:count]:
        sentences = [
            read_samples(file) for file in sorted(folder.iterdir()) if file.suffix != ".txt"
        ]
        languages.append((np.concatenate(sentences)[:WINDOW], folder.name))
    read = sorted(data.glob("longform/*.flac"))[::3][:count]
    calls = sorted(data.glob("speakers/hvb-*.flac"))[:count]
    return {
        "read": [clip for file in read for clip in windows(file, 1)],
        "interview": windows(data / INTERVIEW, count),
        "meeting": windows(data / MEETING, count),
        "calls": [clip for file in calls for clip in windows(file, 1)],
        "languages": languages,
    }


def parse(text: str) -> Merging:
    layer, *rest = text.split(":")
    return Merging(int(layer), *map(float, rest))


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--windows", type=int, default=6, help="of each kind, at most")
    parser.add_argument("plans", nargs="*", type=parse, metavar="LAYER:SHARE[:MAX_COST]")
    args = parser.parse_args()
    checkpoint, tile = load_checkpoint(args.model), choose_tile("int8", "auto")
    whole, kinds = CpuEngine(checkpoint, tile, available_cores()), sets(args.data, args.windows)
    whole.map(whole.encode, [log_mel(np.zeros(1, np.float32), checkpoint.shapes.n_mels)])
    known, unmerged = {}, 0.0
    for kind, clips in kinds.items():
        mels = [log_mel(samples, checkpoint.shapes.n_mels) for samples, _ in clips]
        started = time.perf_counter()
        features = whole.map(whole.encode, mels)
        unmerged += time.perf_counter() - started
        pairs = [(each, clip[1]) for each, clip in zip(features, clips, strict=True)]
        texts = whole.map(lambda pair: greedy(whole, *pair), pairs)
        known[kind] = mels, texts, logprobs(whole, features, texts)
    tokens = sum(len(truth) for *_, truth in known.values())
    print(f"whisper-{args.model}, {tokens} tokens. Each kind has: frames kept, KL a token in nats.")
    print(f"{'':<13}{'time':>5}{'other tokens':>13}", *(f"{kind:>11}" for kind in kinds))
    for plan in args.plans or filter(None, [choose_merging(checkpoint.shapes, "auto")]):
        engine = CpuEngine(checkpoint, tile, available_cores(), merging=plan)
        engine.map(engine.encode, known["read"][0][:1])
        seconds, others, cells = 0.0, 0, []
        for mels, texts, truth in known.values():
            started = time.perf_counter()
            features = engine.map(engine.encode, mels)
            seconds += time.perf_counter() - started
            found = logprobs(whole, features, texts)
            others += (truth.argmax(axis=1) != found.argmax(axis=1)).sum()
            kept = np.mean([len(distinct_rows(each)[0]) / len(each) for each in features])
            divergence = (np.exp(truth) * (truth - found)).sum(axis=1).mean()
            cells.append(f"{kept:>5.2f}{divergence:>6.3f}")
        name = f"{plan.layer}:{plan.share}:{plan.max_cost}"
        print(f"{name:<13}{seconds / unmerged:>5.2f}{others:>13}", *cells, flush=True)


if __name__ == "__main__":
    main()
