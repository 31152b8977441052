"""Writes recordings from parts, and reads their rows back by name."""

import collections

import numpy as np
import soundfile

from tests.sounds import RATE
from tests.support import rows


def write(folder, **recordings):
    folder.mkdir(exist_ok=True)
    for name, parts in recordings.items():
        samples = np.concatenate(parts) if isinstance(parts, list) else parts
        soundfile.write(folder / f"{name}.wav", samples, RATE, "FLOAT")
    return folder


def by_name(out):
    found = collections.defaultdict(lambda: collections.defaultdict(list))
    for name, each in rows(out).items():
        for row in each:
            found[row["path"].removesuffix(".wav")][name].append(row)
    return found


def text(recording):
    return recording["recordings"][0]["text"]


def seconds_of(recording, kind):
    return sum(r["end_time"] - r["start_time"] for r in recording["regions"] if r["kind"] == kind)
