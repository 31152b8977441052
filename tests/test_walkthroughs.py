"""Runs the commands and programs of the walk-throughs, and the recipes for other libraries."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import full, run_directly, table

ROOT = Path(__file__).parent.parent
RECIPES_PYTHON = ROOT / ".venv-recipes/bin/python"
SHOWN = {
    "oral-history": [
        r"\[0:00:05\] Narrator: I grew up beside",
        r"Corrected mill.opus",
        r"0:00:0\d.\d\d\tNarrator: I grew up beside the paper mill in Quarrendale",
        r"--glossary file: Quarrendale, Okonkwo",
        r"1 not new",
    ],
    "call-centre": [
        r"Would work on 1 file",
        r"caller: Yes,? it is \[REDACTED\]",
        r"1 ok, 1 done already",
        r"All is well",
        r"tuesday.opus\t.*caller: .* refund",
        r"monday.opus +│ caller",
        r"Forgot monday.opus.\ntuesday.opus.txt\n$",
    ],
    "research-corpus": [
        r"out differs from tiny by",
        r"mill.opus.ctm\nmill.opus.eaf\nmill.opus.textgrid",
        r"\(1500, (384|768)\)",
        r"'content_hash': '\w+'",
    ],
}


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)


@pytest.mark.system
@pytest.mark.parametrize("model", ["tiny", *full("small")])
@pytest.mark.parametrize("page", SHOWN)
def test_a_walkthrough_shows_what_it_says(page, model, tmp_path, request):
    """With tiny, the speakers come from the RTTM file, as the page advises if a download fails."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    flags = ["--cache", str(tmp_path / "cache"), "--set", f"model.name={model}"]
    script = "".join(
        text if kind == "sh" else f"python - <<'PYTHON'\n{text}PYTHON\n"
        for kind, text in blocks(f"walkthroughs/{page}")
    )
    if model == "tiny":
        script = script.replace("--speakers 2", "--speakers-from interviews")
    elif "--speakers 2" in script:
        flags += ["--set", f"speakers.embedding_model={request.getfixturevalue('embedding_model')}"]
    script = re.sub(r"(?m)^tapemill run", f"tapemill run {shlex.join(flags)}", script)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert re.search("(?s:.*)".join(SHOWN[page]), done.stdout), done.stdout


@pytest.fixture
def corpus(tmp_path):
    """Returns the segments without flags, of a call with split channels."""
    run_directly(ROOT / "examples/calls", tmp_path, channel_names="agent,caller", formats="ctm")
    return [row for row in table(tmp_path / "out", "segments") if not row["flags"]]


def run_recipe(name, python, folder, then=""):
    (program,) = (text for _, text in blocks("subtitles") if name in text)
    offline = os.environ | {"HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [python, "-c", program + then], cwd=folder, env=offline, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_nemo_recipe_lists_each_segment_in_its_file(corpus, tmp_path):
    run_recipe("audio_filepath", sys.executable, tmp_path)
    lines = list(map(json.loads, (tmp_path / "manifest.jsonl").read_text().splitlines()))
    assert [(line["text"], line["offset"] + line["duration"]) for line in lines] == [
        (row["text"], pytest.approx(row["end_time"])) for row in corpus
    ]
    assert {line["audio_filepath"] for line in lines} == {str(ROOT / "examples/calls/order.opus")}


LOADED = {
    "lhotse": """
for cut in CutSet.from_file("cuts.jsonl.gz"):
    samples = cut.load_audio()[0]
    print(samples.std(), len(samples) / cut.sampling_rate, cut.supervisions[0].text)
""",
    "datasets": """
for row in dataset:
    samples = row["audio"]["array"]
    print(samples.std(), len(samples) / row["audio"]["sampling_rate"], row["text"])
""",
}
needs_libraries = pytest.mark.skipif(not RECIPES_PYTHON.exists(), reason="run `make test-full`")


@needs_libraries
@pytest.mark.parametrize("library", full(*LOADED))
def test_a_recipe_loads_each_segments_sound_from_its_channel(corpus, tmp_path, library):
    printed = run_recipe(f"from {library} import", RECIPES_PYTHON, tmp_path, LOADED[library])
    loaded = [line.split(" ", 2) for line in printed.splitlines()]
    assert min(float(level) for level, _, _ in loaded) > 0.02
    assert sorted((text, float(seconds)) for _, seconds, text in loaded) == [
        (row["text"], pytest.approx(row["end_time"] - row["start_time"], abs=0.001))
        for row in sorted(
            corpus, key=lambda row: (row["text"], row["end_time"] - row["start_time"])
        )
    ]


@needs_libraries
@pytest.mark.full
def test_lhotse_reads_a_ctm_file(corpus, tmp_path):
    program = """
from lhotse import SupervisionSegment, SupervisionSet
whole = SupervisionSet.from_segments([SupervisionSegment("all", "order", 0, 60, channel=2)])
read = whole.with_alignment_from_ctm("out/transcripts/order.opus.ctm", match_channel=True)
print(*(item.symbol for item in read["all"].alignment["word"]))
"""
    printed = subprocess.check_output([RECIPES_PYTHON, "-c", program], cwd=tmp_path, text=True)
    caller = (row["word"] for row in table(tmp_path / "out", "words") if row["channel"] == 1)
    assert printed.split() == list(caller)
