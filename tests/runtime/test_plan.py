import pytest

from tapemill.runtime.graph import Graph
from tapemill.runtime.plan import plan
from tapemill.runtime.stage import KeyPendingError, Stage
from tapemill.runtime.storage import ArrayStorage
from tapemill.stages.audio.stage import AUDIO, hashed
from tapemill.stages.pipeline import graph
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.windows import WINDOWS
from tapemill.types import Recording, Window
from tests.support import context_for, run_directly

STAGES, ROUTING = graph().stages, graph().routing


def test_keys_and_plans_compute_nothing_even_while_the_language_is_unknown(examples, tmp_path):
    file = examples / "harbour/morning.opus"
    run_directly(file, tmp_path, until_stage="windows")
    before = set(tmp_path.rglob("*"))
    with context_for(tmp_path) as context:
        recording = hashed(context, Recording(file.name, str(file), None, None))
        windows = WINDOWS.windows(context, recording)
        with pytest.raises(KeyPendingError):
            context.key(DECODE, windows[0])
        steps = {step.stage.name: len(step.missing) for step in plan(context, windows)}
    assert steps == dict.fromkeys(
        ["mel", "encode", "language", "decode", "align", "postprocess"], 2
    )
    assert set(tmp_path.rglob("*")) == before


def test_a_stage_that_is_listed_before_what_it_needs_is_refused():
    with pytest.raises(ValueError, match="Stage vad must come after segmentation"):
        Graph([STAGES[0], STAGES[2], STAGES[1], *STAGES[3:]], ROUTING)


def test_a_window_stage_whose_key_would_ignore_the_window_is_refused():
    class Loose(Stage):
        name, unit, needs = "loose", Window, (AUDIO,)
        storage = ArrayStorage("loose", rank=0)

    with pytest.raises(ValueError, match="Stage loose must need `windows`"):
        Graph([*STAGES, Loose()], ROUTING)
