"""A fabricated output folder of 5,000 hours: what a new format and a new rule cost there.

Ten minutes of speech are transcribed once. Their rows and cached results then stand under 30,000
paths, each with a content hash of its own, so that no recording can copy the rows of another.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import soundfile

from benchmarks import harness
from tapemill.configs.loading import load_settings
from tapemill.hashing import digest
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import AUDIO
from tapemill.stages.pipeline import graph
from tapemill.stages.transcript import TRANSCRIPT
from tapemill.stages.windows import WINDOWS
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import Record
from tapemill.store.tables import commits, parts
from tapemill.store.tables.folder import PART_SECONDS, RecordingEntry, peek_entries
from tapemill.store.tables.rows import RecordingRow
from tapemill.store.tables.schemas import recording_tables
from tapemill.types import SAMPLE_RATE, Recording

RECORDINGS, SECONDS = 30_000, 600

# The command line, which then prints its own CPU seconds and the bytes that it gave to `write`.
_COUNTED = """
import atexit, json, psutil, time
from tapemill.cli import main
atexit.register(lambda: print(json.dumps(
    [time.process_time(), psutil.Process().io_counters().write_chars]
), flush=True))
main()
"""


class LargeFolder:
    def __init__(self, folder: Path, samples: np.ndarray, model: str) -> None:
        self.archive, self.out, self._cache = folder / "archive", folder / "out", folder / "cache"
        self._model = model
        self.archive.mkdir()
        soundfile.write(self.archive / "0.flac", samples[: SECONDS * SAMPLE_RATE], SAMPLE_RATE)
        self.run()
        self._multiply()

    def run(self, *flags: object) -> tuple[float, int]:
        """Returns the CPU seconds and the bytes written. Progress goes to the terminal."""
        flags = ("--model", self._model, "--language", "en", *flags)
        words = harness.command([self.archive], self.out, self._cache, *flags)[3:]
        command = [sys.executable, "-c", _COUNTED, *map(str, words)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
        seconds, written = json.loads(done.stdout.splitlines()[-1])
        return seconds, written

    def sizes(self) -> dict[int, int]:
        """Returns the bytes of each part, over all tables."""
        return {
            part: sum(
                parts.locate(self.out, name, part).stat().st_size for name in recording_tables()
            )
            for part in parts.numbers(self.out, "recordings")
        }

    def _multiply(self) -> None:
        (entry,) = peek_entries(self.out).values()
        real = Recording(entry.path, entry.source, entry.size, entry.mtime_ns, entry.content_hash)
        tables = {name: parts.read(self.out, name, 0) for name in recording_tables()}
        for name in tables:
            parts.locate(self.out, name, 0).unlink()
        Path(real.source).unlink()
        settings = load_settings(model=self._model, language="en", cache=self._cache)
        with RunContext.create(graph(), settings) as context:
            results = {stage: context.get(stage, real) for stage in (AUDIO, WINDOWS, TRANSCRIPT)}
            in_part = PART_SECONDS // SECONDS
            for part in range(RECORDINGS // in_part):
                copies = [self._copy(real, f"{part:03}/{n:03}.flac") for n in range(in_part)]
                for copy in copies:
                    for stage, result in results.items():
                        stage.storage.write(context.cache, context.key(stage, copy), result)
                rows = ((name, part, _repeat(context, own, copies)) for name, own in tables.items())
                commits.commit(self.out, rows)
        catalogue, entries = Catalogue(self.out), peek_entries(self.out).values()
        catalogue.load()
        records = [
            replace(catalogue.stored[real.path], state="absent"),
            *records_for(catalogue, entries),
        ]
        commits.commit(self.out, (), files=catalogue.files(records))

    def _copy(self, real: Recording, path: str) -> Recording:
        """The file is a hole of the real size, so a run that opened it would fail."""
        file = self.archive / path
        file.parent.mkdir(exist_ok=True)
        with file.open("wb") as stream:
            stream.truncate(real.size)
        mtime_ns, content_hash = file.stat().st_mtime_ns, digest(path)
        return replace(
            real, path=path, source=str(file), mtime_ns=mtime_ns, content_hash=content_hash
        )


def records_for(
    catalogue: Catalogue, rows: Iterable[RecordingRow | RecordingEntry]
) -> list[Record]:
    """Returns records for made-up rows, with the options of the one real recording."""
    (real,) = catalogue.records.values()
    return [
        Record(catalogue.new_id(), row.path, row.source, options=real.options).stored_as(row)
        for row in rows
    ]


def _repeat(context: RunContext, rows: pa.Table, copies: Sequence[Recording]) -> pa.Table:
    names = ("path", "source", "mtime_ns", "content_hash")
    own = {name: [getattr(copy, name) for copy in copies] for name in names}
    own["result_key"] = [str(context.result_key(copy)) for copy in copies]
    owners = np.repeat(np.arange(len(copies)), len(rows))
    rows = pa.concat_tables([rows] * len(copies))
    for name in own.keys() & set(rows.column_names):
        rows = rows.set_column(rows.column_names.index(name), name, pc.take(own[name], owners))
    return rows


def new_format(large: LargeFolder) -> bool:
    """`--only new` leaves the rows as they are, with the rule or without."""
    words = sum(len(parts.read(large.out, "words", part, ["segment"])) for part in large.sizes())
    seconds, _ = large.run("--formats", "srt,vtt", "--only", "new")
    files = sum(1 for _ in large.out.glob("transcripts/*/*"))
    print(f"--formats srt,vtt: {files:,} files from {words:,} words in {seconds:.0f} CPU seconds")
    return harness.check("a fifth of two CPU hours", files == 2 * RECORDINGS and seconds < 1440)


def new_rule(large: LargeFolder, given: argparse.Namespace) -> bool:
    """With --max-time, the bytes are set against the parts that the run completed."""
    (rules := large.out.with_name("rules.txt")).write_text("and -> &\n")
    sizes, before = large.sizes(), {entry.run_id for entry in peek_entries(large.out).values()}
    _, written = large.run("--replace", rules, "--max-time", given.max_time)
    redone = [
        size
        for part, size in sizes.items()
        if before.isdisjoint(parts.read(large.out, "recordings", part)["run_id"].to_pylist())
    ]
    ratio = written / sum(redone)
    print(
        f"--replace: {len(redone)} of {len(sizes)} parts, {sum(redone) / 1e6:.0f} MB; "
        f"{written / 1e6:.0f} MB written, {ratio:.1f} times that"
    )
    return harness.check("at most five times the output's size", ratio <= 5)
