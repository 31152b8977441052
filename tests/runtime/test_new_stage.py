"""Two toy stages and a toy table, defined and registered here, get all that the runtime offers."""

import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
import pytest

from tapemill.commands.cache import usage
from tapemill.commands.forget import forget
from tapemill.runtime.stage import Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import AUDIO, SAMPLES, blocks
from tapemill.stages.pipeline import STAGES
from tapemill.stages.whisper.encode import ENCODE
from tapemill.store.tables.schemas import TABLES, format_version
from tapemill.store.tables.table import Table
from tapemill.types import Recording, Window
from tests.support import computed, places, planned, rows, run_directly, table


@dataclass(frozen=True)
class Measure:
    value: float


@dataclass(frozen=True)
class MeasureRow:
    path: Annotated[str, pa.string()]
    result_key: Annotated[str, pa.string()]
    value: Annotated[float, pa.float64()]


class Toy(Stage):
    version = 1
    settings = ("export.script",)

    def compute(self, context, items, results):
        results.map(lambda item: Measure(self.measure(context, item)), items)

    def rows(self, context, item):
        key = str(context.result_key(item.recording))
        yield MeasureRow(item.path, key, context.get(self, item).value)


class Peak(Toy):
    """Stands beside the Whisper chain."""

    name, table, unit, needs, reads = "toy", "toys", Recording, (AUDIO,), (SAMPLES,)
    storage = RecordStorage("toy", rank=0, record=Measure)

    def measure(self, context, channel):
        return float(max(np.abs(block).max() for block in blocks(context, channel)))


class FeaturePeak(Toy):
    """Branches off the Whisper chain."""

    name, table, unit, needs = "toy", "toys", Window, (ENCODE,)
    storage = RecordStorage("toy", rank=0, record=Measure)

    def measure(self, context, window):
        return float(context.get(ENCODE, window).max())


def register(stage):
    STAGES.append(stage)
    TABLES.append(Table("toys", MeasureRow, since=format_version() + 1))


@pytest.fixture(params=[Peak, FeaturePeak])
def toy(request, done):
    """Registers a toy after `done` has been written without it."""
    register(request.param())
    yield
    del STAGES[-1], TABLES[-1]


def run(folder, *stages, **given):
    """Returns the stages that computed, after checking that a dry run named just those."""
    named = planned(folder / "archive", folder, *stages, **given)
    found = computed(run_directly(folder / "archive", folder, *stages, **given))
    assert list(found) == named
    return found


def entries(folder):
    return {kind.kind: kind.entries for kind in usage(folder / "cache")}


def test_it_is_cached_planned_counted_and_rerun_alone(toy, done):
    before = rows(done / "out")
    assert (run(done), table(done / "out", "toys")) == ({}, [])
    assert run(done, "export") == {"toy": 6, "export": 6}
    assert [row["path"] for row in table(done / "out", "toys")] == [f"{n}.wav" for n in range(6)]
    assert min(row["value"] for row in table(done / "out", "toys")) > 0.1
    assert rows(done / "out") == before

    assert run(done, "export") == {"export": 6}
    assert [row for row in table(done / "out", "runs") if row["stage"] == "toy"][-1]["reused"] == 6
    assert run(done, "toy") == {"toy": 6, "export": 6}
    assert run(done, "toy", "toy") == {"toy": 6}
    assert "toy" not in run(done, "decode")
    assert run(done, settings={"export.script": "simplified"}) == {"toy": 6, "export": 6}


def test_it_is_copied_for_a_duplicate_forgotten_and_evicted(toy, done):
    run(done, "export")
    (done / "archive/twin.wav").write_bytes((done / "archive/1.wav").read_bytes())
    run_directly(done / "archive", done)
    found = {row["path"]: row["value"] for row in table(done / "out", "toys")}
    assert found["twin.wav"] == found["1.wav"]

    forget(done / "out", ["0.wav"])
    assert "0.wav" not in [row["path"] for row in table(done / "out", "toys")]
    before = entries(done)
    assert before["toy"] == 5

    sizes = {kind.kind: kind.size for kind in usage(done / "cache")}
    run(done, "export", settings={"cache.limit": sum(sizes.values()) - sizes["toy"]})
    assert entries(done) == before | {"toy": 0}


@pytest.mark.full
def test_it_gets_a_prefect_task(done, prefect_api, request):
    program = f"import {__name__} as toys; toys.register(toys.Peak()); import tapemill.__main__"
    flags = "run", done / "archive", *places(done), "--from", "toy"
    subprocess.run(
        [sys.executable, "-c", program, *flags],
        env=prefect_api.environment,
        cwd=request.config.rootpath,
        check=True,
    )
    tasks = prefect_api.task_names(prefect_api.flow_run(done / "out"), count=2)
    assert tasks == ["toy 6 recordings", "export 6 recordings"]
