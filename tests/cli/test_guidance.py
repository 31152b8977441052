"""What a newcomer is told: the help, other tools' options, and the end of a run."""

import re

import pytest
import typer.main
from typer.testing import CliRunner

from tapemill.cli import whisper_flags
from tapemill.cli.app import app
from tapemill.cli.terminal import Terminal
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.model.cpu.compile_clock import COMPILING
from tapemill.runtime.summary import describe
from tapemill.types import Window
from tests.support import run_directly


@pytest.mark.parametrize("name", ["", *typer.main.get_group(app).commands, "cache clear"])
def test_help_has_no_braces_types_or_cut_summaries(name):
    text = CliRunner().invoke(app, [*name.split(), "--help"]).output
    assert text.startswith("Usage:")
    assert not re.search(r"[{<]|\[\[|[a-z]\.\.\.$", text, re.M)


def test_the_help_of_run_is_grouped_by_topic():
    text = CliRunner().invoke(app, ["run", "--help"]).output
    assert re.search(r"\nSpeakers and channels:\n  --diarize .*\n  --speakers ", text)


@pytest.mark.parametrize(
    ("option", "counterpart"),
    [
        ("hotwords", "glossary"),
        ("vad_filter", "vad.method"),
        ("compute_type", "precision"),
        ("hf_token", "HF_TOKEN"),
    ],
)
def test_another_tools_option_gets_its_counterpart(option, counterpart, capsys):
    for given in ({option: "x"}, {"settings": {f"decode.{option}": "x"}}):
        with pytest.raises(UsageError, match=counterpart):
            load_settings(**given)
    done = CliRunner().invoke(app, ["run", "x", "-o", "y", f"--{option}", "x"])
    assert (done.exit_code, counterpart in done.output) == (2, True)
    with pytest.raises(SystemExit, match="2"):
        whisper_flags.parse(["x.wav", f"--{option}=x"])
    assert counterpart in capsys.readouterr().err


def ending(capsys, summary):
    Terminal().report(summary)
    return capsys.readouterr().out


def test_a_run_ends_with_what_to_check_where_the_results_are_and_what_to_type(
    done, capsys, monkeypatch
):
    monkeypatch.chdir(done)
    idle = ending(capsys, run_directly("archive", done, draft="tiny", formats="srt"))
    assert idle.splitlines()[:4] == [
        "--draft tiny was not used, because no window had to be decoded.",
        "Recordings: 6 done already.",
        "The tables are in out, and the srt files in out/transcripts.",
        "Next:",
    ]
    (done / "archive/cut.wav").write_bytes((done / "archive/1.wav").read_bytes()[:90_000])
    (done / "archive/empty.wav").touch()
    busy = ending(capsys, run_directly("archive", done))
    assert busy.startswith("stage ")
    assert "To check: 1 recording (1 truncated)." in busy
    assert all(f"  tapemill {name} out" in busy for name in ("status", "report", "search"))
    assert "draft" not in busy


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"draft": "always"}, "The draft model was tiny, because --draft is always."),
        (
            {"draft": "auto", "beam_size": 2},
            "Some windows had no draft, because beam search cannot use one.",
        ),
    ],
)
def test_a_run_says_which_draft_it_used_and_why(done, given, sentence):
    assert run_directly(done / "archive", done, from_stage="decode", **given).drafts == (sentence,)


def test_a_draft_that_nobody_asked_for_goes_unmentioned(done, monkeypatch):
    monkeypatch.setattr("tapemill.stages.whisper.decode._choose_draft", lambda *_: ("tiny", None))
    summary = run_directly(done / "archive", done, from_stage="decode")
    assert summary.decoding.drafted_tokens
    assert "draft" not in " ".join(describe(summary))


def test_the_time_left_does_not_count_compilation(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    terminal = Terminal()
    stats = terminal.stats
    stats.activity, stats.bytes_to_read, stats.bytes_read, stats.audio_read = "encode", 1, 1, 600
    terminal.status()
    COMPILING.start()
    now[0] += 30
    COMPILING.stop()
    now[0] += 10
    stats.end_shard(Window, 200)
    assert terminal.status().endswith("20.0x  0:00:20 left")
