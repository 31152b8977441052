"""Times one short clip through each tool's Python interface, in a new process."""

import statistics
import sys

from benchmarks import harness
from benchmarks.speed_parts.bench import Bench, Figures
from tapemill.threads import available_cores

TAPEMILL = """
import sys, tapemill
result = tapemill.transcribe(sys.argv[1], model=sys.argv[2], language="en", word_timestamps=True)
assert result["segments"][0]["words"]
"""

# This avoids the batched pipeline, which would load a VAD and gain nothing on one window.
FASTER_WHISPER = """
import sys, faster_whisper
model = faster_whisper.WhisperModel(
    sys.argv[2], device="cpu", compute_type="int8", cpu_threads=int(sys.argv[3])
)
segments, _ = model.transcribe(sys.argv[1], language="en", beam_size=1, word_timestamps=True)
assert list(segments)[0].words
"""


def run(bench: Bench) -> Figures:
    clip, converted = bench.data / "clips/jfk.flac", harness.converted(bench.model)
    sides = {
        "faster-whisper": (
            [FASTER_WHISPER, clip, converted, available_cores()],
            harness.PEER_MALLOC,
        ),
        "tapemill": ([TAPEMILL, clip, bench.model], {}),
    }
    bench.warmed()
    times = {name: [] for name in sides}
    for _ in range(1 if bench.quick else 3):
        for name, (words, environment) in sides.items():
            times[name].append(harness.measure([sys.executable, "-c", *words], environment).seconds)
    medians = {name: statistics.median(each) for name, each in times.items()}
    speed = medians["faster-whisper"] / medians["tapemill"]
    for name, each in times.items():
        print(f"{name:<16}{medians[name]:>7.2f} s, median of", *(f"{one:.2f}" for one in each))
    print(f"speed {speed:.2f}")
    bench.check("clip: no slower", speed >= 1)
    return {"seconds": medians, "speed": speed}
