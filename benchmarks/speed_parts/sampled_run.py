"""tapemill's command line, with py-spy watching for as long as the pipeline runs.

The first argument is a folder for the stacks: `all.txt` has every thread's, and `gil.txt` those
that held the GIL. py-spy needs permission to read this process, which root has.
"""

import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

from tapemill.archive import run

RATE = 50  # samples a second


def start_sampler(file: Path, which: str) -> subprocess.Popen:
    options = f"--pid {os.getpid()} --rate {RATE} --format raw --nonblocking {which}"
    naming = "--nolineno", "--full-filenames"
    spy = Path(sys.executable).with_name("py-spy")
    sampler = subprocess.Popen(
        [spy, "record", "--output", file, *options.split(), *naming], stdout=subprocess.PIPE
    )
    if not sampler.stdout.readline():  # it says when it has begun
        sys.exit("py-spy could not read this process. Run as root, or allow ptrace.")
    return sampler


def main() -> None:
    folder, process = Path(sys.argv.pop(1)), run.process

    def sampled(*arguments: object, **options: object) -> int:
        samplers = []
        try:
            samplers.append(start_sampler(folder / "all.txt", "--idle"))
            samplers.append(start_sampler(folder / "gil.txt", "--idle --gil"))
            return process(*arguments, **options)
        finally:
            for sampler in samplers:
                sampler.send_signal(signal.SIGINT)
            for sampler in samplers:
                sampler.communicate()

    run.process = sampled
    runpy.run_module("tapemill", run_name="__main__")


if __name__ == "__main__":
    main()
