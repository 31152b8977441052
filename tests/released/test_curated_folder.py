"""A released folder that people have worked on opens whole. `write_curated_folder.sh` wrote it."""

import contextlib
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from tapemill.commands import correct, forget
from tapemill.commands.check import problems
from tapemill.commands.status import status
from tapemill.configs.errors import UsageError
from tapemill.hashing import digest
from tapemill.store.folder import Store, read_catalogue
from tests.support import by_path, computed, full, rows, run_bare, setting, table
from tests.text.redaction.search import files_with

RELEASED = Path(__file__).with_name("curated-3")
WHERE = ("source", "mtime_ns")


def lay_out(folder, examples):
    """Copies it with its archive, and has its state name this folder in place of /example."""
    shutil.copytree(RELEASED, folder)
    shutil.copytree(examples, folder / "archive")
    shutil.copy(examples.with_name("calls") / "order.opus", folder / "archive/harbour")
    state = folder / "out/.tapemill"
    for file in set(state.glob("*.json")) - {state / "roots.json"}:  # the archive has moved
        file.write_text(file.read_text().replace("/example", str(folder)))
    (journal,) = state.glob("published-*")
    journal.rename(state / f"published-{digest(str(folder / 'published'))}.jsonl")
    return folder


@pytest.fixture
def folder(examples, tmp_path):
    return lay_out(tmp_path.resolve() / "example", examples)


def texts(folder):
    files = (file for file in folder.glob("*/transcripts/**/*") if file.is_file())
    return {file.relative_to(folder): file.read_text() for file in files}


def released_rows(ignore=()):
    """The migration says which model wrote each segment, and none wrote the corrected ones."""
    found = rows(RELEASED / "out", ignore)
    corrected = {row["path"] for row in found["recordings"] if "corrected" in row["flags"]}
    for row in found["segments"]:
        row["model"] = None if row["path"] in corrected else "tiny"
    return found


def assert_whole(folder, summary):
    assert (computed(summary), summary.stored, summary.failures) == ({}, (), {})
    assert rows(folder / "out", WHERE) == released_rows(WHERE)
    assert rows(folder / "published") == rows(folder / "out")
    saved_later = Path("published/transcripts/harbour/morning.opus.txt")
    edited = {saved_later: texts(RELEASED)["out" / saved_later.relative_to("published")]}
    assert texts(folder) == texts(RELEASED) | edited
    assert {each.name for each in (folder / "out/.tapemill").iterdir()} <= {
        "catalogue",
        "corrections",
        "lock",
    }
    assert problems(folder / "out") == []


def test_a_run_without_flags_redoes_nothing(folder):
    summary = run_bare(folder / "archive", folder)
    assert (summary.skipped, summary.ignored) == (4, {"forgotten": 1})
    assert_whole(folder, summary)


def test_the_last_command_redoes_nothing(folder):
    given = {"manifest": folder / "manifest.csv", "replace": folder / "rules.txt", "prune": True}
    given |= {"model": "tiny", "language": "en", "prompt": "The lighthouse.", "formats": "srt,txt"}
    given |= {"publish": folder / "published", "redact": folder / "secrets.txt"}
    given |= {"root": folder / "archive"}
    assert_whole(folder, run_bare(folder / "archive/harbour", folder, **given))
    assert files_with("lighthouse", folder / "out", folder / "published") == []


def test_readers_know_what_people_did_and_change_nothing(folder):
    before = {file: file.read_bytes() for file in folder.glob("out/**/*") if file.is_file()}
    found = status(folder / "out")
    assert (found.forgotten, found.corrected) == (["workshop/table.m4a"], ["harbour/evening.mp3"])
    assert [Path(name).name for name in found.edited] == ["morning.opus.txt", "apples.flac.srt"]
    assert problems(folder / "out")[0].startswith("Publishing")  # a file was edited since
    assert {file: file.read_bytes() for file in folder.glob("out/**/*") if file.is_file()} == before


def test_every_decision_still_holds_when_the_recordings_are_transcribed_again(folder, examples):
    run_bare(folder / "archive", folder)
    (folder / "archive/workshop/table.m4a").rename(folder / "archive/table.m4a")
    shutil.copy(examples.with_name("interviews") / "mill.opus", folder / "archive/back.opus")
    run_bare(folder / "archive", folder, "decode")
    found = {path: row["text"] for path, row in by_path(folder).items()}
    assert "Quarrendale" in found.pop("back.opus")  # its correction outlasted --prune
    assert found == {path: row["text"] for path, row in by_path(RELEASED).items()} | {
        path: found[path] for path in ("harbour/morning.opus", "harbour/order.opus")
    }
    assert setting(folder, "decode.beam_size")["harbour/morning.opus"] == 2
    assert setting(folder, "decode.timestamps")["orchard/apples.flac"]
    assert dict(by_path(folder)["orchard/apples.flac"]["metadata"]) == {"series": "Land"}
    assert files_with("lighthouse|drink", folder / "out", folder / "cache") == []
    assert "wicker" in (folder / "out/transcripts/orchard/apples.flac.srt").read_text()


def test_undo_and_forget_work_as_the_first_commands(folder, examples):
    forget.forget(folder / "out", ["harbour/mill.opus", "orchard/apples.flac"])
    assert files_with("Quarrendale|wicker|baskets", folder / "out", folder / "published") == []
    run_bare(folder / "archive", folder)
    correct.undo(folder / "out", "harbour/evening.mp3")
    assert "corrected" not in table(folder / "published", "recordings")[0]["flags"]


def test_a_new_recording_takes_the_options_of_its_folder(folder, examples):
    shutil.copy(examples / "harbour/evening.mp3", folder / "archive/orchard/new.mp3")
    with (folder / "archive/orchard/new.mp3").open("ab") as file:
        file.write(bytes(10))
    assert run_bare(folder / "archive", folder).stored == ("orchard/new.mp3",)
    settings = json.loads(by_path(folder)["orchard/new.mp3"]["settings"])
    assert [settings[f"decode.{key}"] for key in ("timestamps", "language")] == [True, []]
    assert "sea fret" in (folder / "published/transcripts/orchard/new.mp3.txt").read_text()


def with_last_run(folder, **changes):
    file = folder / "out/.tapemill/last_run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_settings_file_of_the_last_run_may_be_gone(folder, examples):
    with_last_run(folder, config=str(folder / "gone.toml"))
    shutil.copy(examples.with_name("calls") / "order.opus", folder / "archive/new.opus")
    summary = run_bare(folder / "archive", folder)
    assert (summary.skipped, summary.stored, summary.failures) == (4, ("new.opus",), {})


@pytest.mark.parametrize("config", [None, "fast"])
def test_rows_whose_spelling_rules_are_unknown_are_never_made_without_them(folder, config):
    with_last_run(folder, config=config, settings={"model.name": "tiny"}, redacted=[])
    assert len(run_bare(folder / "archive", folder, "export").failures) == 4
    assert sum("Give --replace again" in each for each in problems(folder / "out")) == 4
    with pytest.raises(UsageError, match="Give --replace again"):
        correct.undo(folder / "out", "harbour/evening.mp3")
    assert rows(folder / "out", WHERE) == released_rows(WHERE)
    assert run_bare(folder / "archive", folder, replace=folder / "rules.txt").failures == {}
    assert problems(folder / "out") == []


class Killed(BaseException):
    pass


@pytest.mark.parametrize("stride", [7, *full(1)])
def test_a_kill_at_any_step_of_the_migration_loses_nothing(examples, tmp_path, monkeypatch, stride):
    def counted(real, calls, step):
        def call(*arguments, **keywords):
            if next(calls) >= step:  # once killed, not even the clean-up runs
                raise Killed
            return real(*arguments, **keywords)

        return call

    folder = lay_out(tmp_path.resolve() / "example", examples)
    wanted = read_catalogue(folder / "out")
    for step in itertools.count(0, stride):
        shutil.rmtree(folder)
        lay_out(folder, examples)
        calls, finished = itertools.count(), False
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            for name in ("fsync", "replace", "unlink"):
                patch.setattr(os, name, counted(getattr(os, name), calls, step))
            with Store(folder / "out"):
                finished = True
        with Store(folder / "out") as store:
            found = store.catalogue
            assert (found.records, found.folder) == (wanted.records, wanted.folder)
        assert rows(folder / "out") == released_rows()
        if finished:
            break
    assert step > 50
