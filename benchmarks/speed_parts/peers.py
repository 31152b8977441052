"""Adds whisper.cpp and openai-whisper to the comparison, on three minutes, as they are slow."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import PEER_MALLOC, ProcessResult
from benchmarks.speed_parts import conversions
from benchmarks.speed_parts.bench import Bench, Figures
from benchmarks.speed_parts.comparison import compare
from benchmarks.transcripts import ENGLISH
from tapemill.model.cpu.jit import cpu_features
from tapemill.threads import available_cores

NOT_FOUND = (
    "whisper.cpp is skipped: whisper-cli was not found. Install it with "
    "`micromamba create -p DIR -c conda-forge whisper.cpp`, and give --whisper-cpp DIR."
)
BUILT_WITHOUT_AVX2 = (
    "whisper.cpp is skipped: this build leaves the CPU's AVX2 unused, which makes it many times "
    "slower than it should be. Give --whisper-cpp a newer build, or one compiled here."
)


def run(bench: Bench) -> Figures:
    model, files = bench.model, bench.three_minutes
    flags = *ENGLISH, "--threads", available_cores()
    checkpoint = conversions.for_openai_whisper(model)
    results = {
        "faster-whisper": harness.run_faster_whisper(model, files, *ENGLISH),
        "tapemill": harness.run_tapemill(files, *bench.warmed()),
        "openai-whisper": harness.run_peer(
            "openai_whisper", checkpoint, files, *flags, environment=PEER_MALLOC
        ),
    }
    if program := find_whisper_cpp(bench.whisper_cpp):
        weights = conversions.for_whisper_cpp(model, program.with_name("whisper-quantize"))
        built = built_for(program, weights)
        print(f"whisper.cpp: q8_0, greedy, the only one without word times; {built}")
        if "avx2" in cpu_features() and "AVX2 = 1" not in built:
            print(BUILT_WITHOUT_AVX2)
        else:
            results["whisper.cpp"] = run_whisper_cpp(program, weights, files, flags)
    else:
        print(NOT_FOUND)
    return compare(model, bench.longform, results)


def find_whisper_cpp(folder: Path | None) -> Path | None:
    for place in (folder, folder / "bin") if folder else (None,):
        if found := shutil.which("whisper-cli", path=place):
            return Path(found)
    return None


def built_for(program: Path, weights: Path) -> str:
    """Returns the instruction sets that whisper.cpp lists before it starts to transcribe."""
    command = [program, "--model", weights, "--file", harness.EXAMPLE]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        line = next((line for line in process.stderr if line.startswith("system_info")), "")
        process.kill()
    return line.partition("CPU :")[2].strip(" |\n")


def run_whisper_cpp(program: Path, weights: Path, files: list[Path], flags: tuple) -> ProcessResult:
    command = [program, "--model", weights, *flags, "--beam-size", 1, "--best-of", 1]
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            command += ["--file", file, "--output-file", Path(folder, file.name)]
        cost = harness.measure([*command, "--output-txt"], PEER_MALLOC)
        texts = {file.name: Path(folder, f"{file.name}.txt").read_text() for file in files}
    return ProcessResult(cost, texts, {})
