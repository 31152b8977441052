"""A recogniser that is defined in one file, and listed, gets all that the runtime offers."""

import re
import subprocess
import sys

import pytest

from tapemill.commands.cache import usage
from tapemill.commands.correct import correct
from tapemill.commands.forget import forget
from tapemill.stages.recognisers import RECOGNISERS
from tapemill.stages.whisper.engines import Engines
from tests.runtime.toy_recogniser import Toy
from tests.support import by_path, computed, places, planned, redo, rows, run_directly, table


@pytest.fixture
def folder(done):
    """Lists the toy after `done` has been written without it."""
    RECOGNISERS.append(Toy())
    yield done
    RECOGNISERS.pop()


def run(folder, *stages, **given):
    """Returns the stages that computed, after checking that a dry run named just those."""
    named = planned(folder / "archive", folder, *stages, model="toy", **given)
    found = computed(run_directly(folder / "archive", folder, *stages, model="toy", **given))
    assert list(found) == named
    return found


def entries(folder):
    return {kind.kind: kind.entries for kind in usage(folder / "cache")}


def test_it_is_cached_planned_counted_and_rerun_alone_with_no_whisper(folder, monkeypatch):
    monkeypatch.setattr(Engines, "engine", None)
    assert run(folder) == {"peak": 6, "export": 6}
    assert all(re.fullmatch(r"Peak \d\d+\.", row["text"]) for row in by_path(folder).values())
    assert (len(table(folder / "out", "words")), run(folder)) == (12, {})

    assert run(folder, "export") == {"export": 6}
    assert [r for r in table(folder / "out", "runs") if r["stage"] == "peak"][-1]["reused"] == 6
    assert run(folder, "peak") == {"peak": 6, "export": 6}
    assert run(folder, "peak", "peak") == {"peak": 6}

    (folder / "rules.txt").write_text("Peak -> Top\n")
    assert run(folder, replace=folder / "rules.txt") == {"export": 6}
    assert by_path(folder)["0.wav"]["text"].startswith("Top ")

    (folder / "fixed.txt").write_text("Quite loud.")
    correct(folder / "out", "1.wav", folder / "fixed.txt")
    assert by_path(folder)["1.wav"]["text"] == "Quite loud."


def test_each_recordings_model_chooses_its_recogniser(folder):
    before = rows(folder / "out")
    assert computed(redo(folder, ["0.wav"], {"model.name": "toy"})) == {"peak": 1, "export": 1}
    found = computed(run_directly(folder / "archive", folder, "windows"))
    assert (found["peak"], found["decode"]) == (1, 5)
    first, *others = rows(folder / "out")["recordings"]
    assert (first["text"].split()[0], others) == ("Peak", before["recordings"][1:])


def test_its_results_are_forgotten_and_evicted(folder):
    run(folder)
    forget(folder / "out", ["0.wav"])
    before = entries(folder)
    assert before["peak"] == 5

    sizes = {kind.kind: kind.size for kind in usage(folder / "cache")}
    run(folder, "export", settings={"cache.limit": sum(sizes.values()) - sizes["peak"]})
    assert entries(folder) == before | {"peak": 0}


@pytest.mark.full
def test_it_gets_a_prefect_task(done, prefect_api, request):
    program = f"import {__name__} as t; t.RECOGNISERS.append(t.Toy()); import tapemill.__main__"
    flags = "run", done / "archive", *places(done), "--model", "toy"
    subprocess.run(
        [sys.executable, "-c", program, *flags],
        env=prefect_api.environment,
        cwd=request.config.rootpath,
        check=True,
    )
    tasks = prefect_api.task_names(prefect_api.flow_run(done / "out"), count=2)
    assert tasks == ["peak 6 windows", "export 6 recordings"]
