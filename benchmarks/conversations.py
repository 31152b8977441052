"""Assembles conversations with known turns from recordings of single readers."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from tapemill.model.loudness import decibels, frame_energies, moving_mean, runs
from tapemill.types import HOP, SAMPLE_RATE

_SHORTEST_PAUSE = 30  # hops; NIST's references bridge anything shorter
_MARGIN = SAMPLE_RATE // 10


def phrases(samples: np.ndarray) -> list[tuple[int, int]]:
    """Returns the stretches between a clean recording's pauses, found by level alone."""
    levels = decibels(moving_mean(frame_energies([samples]), 3))
    loud, floor = np.percentile(levels, [95, 5])
    found: list[tuple[int, int]] = []
    for first, last in runs(levels > max(loud - 30, floor + 8)):
        found.append(
            (found.pop()[0] if found and first - found[-1][1] < _SHORTEST_PAUSE else first, last)
        )
    return [(first * HOP, last * HOP) for first, last in found if last - first > 25]


def assemble(readers: Sequence[Path], seconds: float, file: Path, seed: int = 0) -> None:
    """Writes a conversation to `file`, and its turns beside it as RTTM.

    A turn is one to four phrases, and may overlap the one before by 0.1 s. Everyone speaks before
    anyone speaks again, and then at random. A reader who runs out starts from the beginning.
    """
    random = np.random.default_rng(seed)
    sounds = [soundfile.read(reader, dtype="float32")[0] for reader in readers]
    unread: list[list[tuple[int, int]]] = [[] for _ in readers]
    lines, speaker, tail = [], -1, np.zeros(SAMPLE_RATE // 2, np.float32)
    with soundfile.SoundFile(file, "w", SAMPLE_RATE, 1) as out:
        for turn in itertools.count():
            if out.frames >= seconds * SAMPLE_RATE:
                break
            step = 1 if turn < len(readers) else random.integers(1, max(len(readers), 2))
            speaker = (speaker + step) % len(readers)
            waiting, count = unread[speaker] or phrases(sounds[speaker]), random.integers(1, 5)
            said, unread[speaker] = waiting[:count], waiting[count:]
            start = max(said[0][0] - _MARGIN, 0)
            sound = sounds[speaker][start : said[-1][1] + _MARGIN] * (0.05 / sounds[speaker].std())
            at = max(len(tail) + round(random.uniform(-0.3, 0.8) * SAMPLE_RATE), 0)
            mixed = np.pad(tail, (0, max(at + len(sound) - len(tail), 0)))
            mixed[at : at + len(sound)] += sound
            for first, last in said:
                begins = (out.frames + at + first - start) / SAMPLE_RATE
                times = f"{begins:.3f} {(last - first) / SAMPLE_RATE:.3f}"
                lines.append(f"SPEAKER {file.stem} 1 {times} <NA> <NA> {speaker} <NA> <NA>\n")
            out.write(mixed[:at].clip(-1, 1))
            tail = mixed[at:]
        out.write(tail.clip(-1, 1))
    file.with_suffix(".rttm").write_text("".join(lines))
