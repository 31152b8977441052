"""Runs one night many times, each with another fault. `faults.c` must be preloaded."""

import ctypes
import errno
import mmap
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import soundfile

from tapemill.configs.errors import TapemillError
from tests.support import rows, run_directly

ERRORS = ["EIO", "ESTALE", "ETIMEDOUT", "EACCES", "EROFS", "ENOSPC", "EDQUOT", "EMFILE", "ENOMEM"]
SIGNALS = [signal.SIGKILL, signal.SIGHUP, signal.SIGTERM, signal.SIGSEGV, signal.SIGBUS]


class Plan(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("calls", "failing", "error", "signal", "lasting")),
        ("parent", ctypes.c_int),
        ("root", ctypes.c_char * 512),
        ("call", ctypes.c_char * 16),
        ("path", ctypes.c_char * 512),
    )


class Night:
    """It has a new file, a changed, a renamed and a deleted one, and a new rule for them all."""

    def __init__(self, folder, plan):
        self.folder, self.plan, archive = folder, plan, folder / "archive"
        (archive / "sub").mkdir()
        (archive / "5.wav").rename(archive / "sub/5.wav")
        self.given = {"formats": ["srt"], "prune": True}
        run_directly(archive, folder, **self.given)
        self.before = self.results()
        samples, rate = soundfile.read(archive / "0.wav")
        soundfile.write(archive / "new.flac", samples[rate:], rate)
        soundfile.write(archive / "0.wav", samples[:-rate], rate)
        (archive / "1.wav").rename(archive / "sub/renamed.wav")
        (archive / "2.wav").unlink()
        (rules := folder.with_name("rules.txt")).write_text("the -> THE\n")
        self.given["replace"] = rules
        for name in ("out", "cache"):
            shutil.copytree(folder / name, folder / f"first-{name}")

    def results(self):
        """Returns each recording's rows in each table, and its subtitles."""
        found, out = {}, self.folder / "out"
        for name, table in rows(out).items():
            for row in table:
                found.setdefault((row["path"], name), []).append(row)
        for file in (out / "transcripts").rglob("*.srt"):
            found[str(file.relative_to(out / "transcripts")), "srt"] = file.read_text()
        return found

    def run(self, **fault):
        """Starts from the first night's folders. Returns what the run reported as wrong."""
        for name in ("out", "cache"):
            shutil.rmtree(self.folder / name)
            shutil.copytree(self.folder / f"first-{name}", self.folder / name)
        self.arm(root=bytes(self.folder) + b"/", parent=os.getpid(), **fault)
        try:
            return list(self.run_again().failures.values())
        except TapemillError as error:
            return [str(error)]
        finally:
            self.plan.root = b""

    def run_again(self):
        return run_directly(self.folder / "archive", self.folder, **self.given)

    def arm(self, **fields):
        ctypes.memmove(ctypes.byref(self.plan), ctypes.byref(Plan(**fields)), ctypes.sizeof(Plan))


def draw(seed, calls, calls_in_children):
    """Returns a fault, and the words that name it."""
    chance = random.Random(seed)
    if seed % 6 == 5:
        failing = chance.randint(1, calls_in_children)
        return {"failing": failing, "signal": chance.choice(SIGNALS)}, "decoder"
    error = getattr(errno, chance.choice(ERRORS))
    fault = {"failing": chance.randint(1, calls), "error": error, "lasting": chance.random() < 0.3}
    return fault, "memory" if error == errno.ENOMEM else os.strerror(error)


def try_seeds(night, seeds):
    """Yields a line for each promise that a fault broke."""
    night.run(signal=signal.SIGKILL)
    calls_in_children = night.plan.calls
    assert night.run() == []
    calls, clean, struck = night.plan.calls, night.results(), 0
    assert (calls > 200, calls_in_children > 5, clean != night.before) == (True, True, True)
    for seed in seeds:
        fault, cause = draw(seed, calls, calls_in_children)
        try:
            messages = night.run(**fault)
        except Exception as error:
            messages = [f"raw {type(error).__name__}"]
        struck += bool(night.plan.call)
        case = f"seed {seed}, {cause} in {night.plan.call.decode()}({night.plan.path.decode()})"
        yield from (f"{case}: said {each!r}" for each in set(messages) if cause not in each)
        now = night.results()
        if not messages and now != clean:
            yield f"{case}: said nothing, but has other results"
        kept = night.before.keys() & clean.keys()
        if lost := [key for key in kept if now.get(key) not in (night.before[key], clean[key])]:
            yield f"{case}: lost {lost}"
        if night.run_again().failures or (now := night.results()) != clean:
            wrong = [key for key in now | clean if now.get(key) != clean.get(key)]
            yield f"{case}: one more run did not mend {wrong}"
    assert struck > 0.9 * len(seeds)


if __name__ == "__main__":
    with Path(os.environ["FAULT_PLAN"]).open("r+b") as file:
        shared = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
    for line in try_seeds(Night(Path(sys.argv[1]), shared), range(*map(int, sys.argv[2:]))):
        print(line, flush=True)
