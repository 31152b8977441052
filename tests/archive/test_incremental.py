import json
import os
import random
import shutil
import time

import numpy as np
import pytest
import soundfile

from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError, UsageError
from tapemill.stages.audio import AudioReader
from tests.support import computed, paths, rows, run_directly, table

ALL = [f"{number}.wav" for number in range(6)]
WHERE = ("source", "mtime_ns")


def again(folder, **given):
    return run_directly(folder / "archive", folder, **given)


def test_unchanged_files_are_not_opened(done, monkeypatch):
    monkeypatch.delattr(AudioReader, "start")
    assert again(done).skipped == 6


def test_renames_duplicates_and_touches_cost_no_work_even_without_a_cache(done):
    before, archive = rows(done / "out"), done / "archive"
    shutil.rmtree(done / "cache")
    (archive / "0.wav").rename(archive / "renamed.wav")
    shutil.copy(archive / "1.wav", archive / "twin.wav")
    os.utime(archive / "2.wav", (1, 1))
    (archive / "3.wav").rename(archive / "spare")
    (archive / "4.wav").rename(archive / "3.wav")
    (archive / "spare").rename(archive / "4.wav")
    summary = again(done)
    assert (computed(summary), summary.statuses) == ({}, {"ok": 4})
    assert summary.moved == {"0.wav": "renamed.wav", "3.wav": "4.wav", "4.wav": "3.wav"}
    assert summary.stored == ("3.wav", "4.wav", "renamed.wav", "twin.wav")
    was = {"renamed.wav": "0.wav", "twin.wav": "1.wav", "3.wav": "4.wav", "4.wav": "3.wav"}
    for path in paths(done):
        found, wanted = (
            [row | {"path": ""} for row in words if row["path"] == name]
            for words, name in (
                (rows(done / "out")["words"], path),
                (before["words"], was.get(path, path)),
            )
        )
        assert found == wanted != []
    assert again(done).skipped == 7


def test_an_archive_that_moves_keeps_its_rows(done):
    before = rows(done / "out", ignore=WHERE)
    moved = (done / "archive").rename(done / "elsewhere")
    assert computed(run_directly(moved, done)) == {}
    assert rows(done / "out", ignore=WHERE) == before
    assert table(done / "out", "recordings")[0]["source"] == str(moved / "0.wav")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.full
def test_any_history_of_changes_ends_as_one_fresh_run_does(clips, done, seed):
    rng, archive, settings = random.Random(seed), done / "archive", {}
    contents = [file.read_bytes() for file in sorted((clips / "archive").iterdir())] + [
        b"",
        b"junk",
    ]
    (archive / "deep").mkdir()
    for step in range(10):
        for _ in range(rng.randint(1, 3)):
            files = sorted(archive.rglob("*.wav"))
            old, new = (
                rng.choice(files),
                archive / rng.choice(["", "deep"]) / f"{rng.randrange(9)}.wav",
            )
            action = rng.choice(["add", "change", "rename", "delete", "setting"])
            if action in ("add", "change"):
                (file := new if action == "add" else old).write_bytes(rng.choice(contents))
                os.utime(file, ns=(step, rng.getrandbits(60)))
            elif action == "rename":
                old.rename(new)
            elif action == "delete" and len(files) > 1:
                old.unlink()
            elif action == "setting":
                key, values = rng.choice(
                    [("align.enabled", [True, False]), ("decode.language", ["en", "auto"])]
                )
                settings[key] = rng.choice(values)
        again(done, prune=True, confirm=True, settings=settings)  # as `deep` may be empty
        run_directly(archive, done / f"fresh{step}", cache=clips / "cache", settings=settings)
        assert rows(done / "out") == rows(done / f"fresh{step}/out")


def test_rows_go_only_with_prune_and_only_for_files_gone_from_the_inputs(done):
    archive = done / "archive"
    (archive / "sub").mkdir()
    for name in ("sub/a.wav", "sub/b.wav", "odd.bin", ".hidden.wav"):
        shutil.copy(archive / "0.wav", archive / name)
    run_directly([archive, archive / "odd.bin", archive / ".hidden.wav"], done)
    for name in ("0.wav", "1.wav", "sub/a.wav"):
        (archive / name).unlink()
    assert again(done).pruned == 0
    assert run_directly(archive / "sub", done, prune=True).pruned == 1
    assert again(done, prune=True, exclude=["1.*", "2.*"]).pruned == 1
    assert (
        paths(done)
        == paths(done, "words")
        == sorted([*ALL[1:], "sub/b.wav", "odd.bin", ".hidden.wav"])
    )


def test_a_folder_that_cannot_be_listed_or_a_link_to_a_share_that_is_away_loses_nothing(
    done, monkeypatch
):
    archive, real = done / "archive", os.scandir
    for folder in (archive / "locked", done / "share"):
        folder.mkdir()
        shutil.copy(archive / "0.wav", folder)
    (archive / "linked").symlink_to(done / "share")
    again(done)
    shutil.rmtree(done / "share")
    assert again(done, prune=True).pruned == 0

    def scandir(folder):
        if str(folder).endswith("locked"):
            raise PermissionError(13, "Permission denied")  # which root never meets
        return real(folder)

    (archive / "5.wav").unlink()
    monkeypatch.setattr(os, "scandir", scandir)
    summary = again(done, prune=True)
    assert (summary.pruned, list(summary.failures), len(paths(done))) == (
        0,
        [str(archive / "locked")],
        8,
    )


def test_a_content_failure_waits_for_a_change_or_for_only_failed(done):
    (done / "archive/bad.wav").write_bytes(b"junk")
    assert [list(again(done, **given).failures) for given in ({}, {}, {"only": "failed"})] == [
        ["bad.wav"],
        [],
        ["bad.wav"],
    ]
    os.utime(done / "archive/bad.wav", (5, 5))
    assert again(done).failures == {}
    shutil.copy(done / "archive/0.wav", done / "archive/bad.wav")
    assert again(done).statuses == {"ok": 1}


def test_only_picks_recordings_by_their_state(done):
    strict = {"decode.logprob_threshold": 0, "decode.temperatures": 0}
    again(done, include="1.wav", settings=strict)
    shutil.copy(done / "archive/0.wav", done / "archive/new.wav")

    def worked_on(**given):
        run_id = again(done, **given).run_id
        return [row["path"] for row in table(done / "out", "recordings") if row["run_id"] == run_id]

    assert worked_on(only="new") == ["new.wav"]
    assert worked_on(only="flagged", settings={"align.enabled": False}) == ["1.wav"]
    (done / "archive/newer.wav").touch()
    assert worked_on(only="stale", reset="all") == ["1.wav"]


def test_a_file_still_being_copied_gets_no_row_and_is_taken_whole_later(done, speech, monkeypatch):
    soundfile.write(done / "whole.wav", speech["table"], 16000)
    whole, file, real = (
        (done / "whole.wav").read_bytes(),
        done / "archive/table.wav",
        AudioReader.read,
    )
    file.write_bytes(whole[:50_000])

    def read(*arguments):
        info = real(*arguments)
        file.write_bytes(whole)
        return info

    with monkeypatch.context() as patch:
        patch.setattr(AudioReader, "read", read)
        summary = again(done)
    assert (summary.failures, summary.left, paths(done)) == ({}, 1, ALL)
    again(done)
    assert table(done / "out", "recordings")[-1]["duration"] == len(speech["table"]) / 16000


def test_max_time_stops_in_good_order_and_a_long_recording_resumes(speech, tmp_path, monkeypatch):
    (tmp_path / "archive").mkdir()
    soundfile.write(tmp_path / "archive/a.wav", speech["apples"], 16000)
    soundfile.write(tmp_path / "archive/b.wav", speech["morning"], 16000)
    real, passed = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: real() + passed[0])

    def call(stage, items):
        passed[0] += 2000 * (stage == "align")  # so there is time for two shards of one window

    summary = again(tmp_path, max_time="1h", threads=1, before=call, language="en")
    assert (summary.statuses, summary.left, computed(summary)["encode"]) == ({"ok": 1}, 1, 2)
    assert computed(again(tmp_path, language="en")) == dict.fromkeys(
        ["mel", "encode", "decode", "align", "postprocess", "export"], 1
    )


def test_an_archive_that_goes_away_mid_run_stops_it_and_fails_no_recording(clips, tmp_path):
    archive = shutil.copytree(clips / "archive", tmp_path / "archive")

    def call(stage, items):
        if stage == "export" and archive.exists():
            archive.rename(tmp_path / "away")

    with pytest.raises(RunError, match="went away during the run"):
        again(
            tmp_path,
            before=call,
            root=tmp_path,
            cache=clips / "cache",
            settings={"run.shard_windows": 2},
            threads=1,  # with more, the other files may have been read by the first export
        )
    assert paths(tmp_path) == ["archive/0.wav", "archive/1.wav"]


def test_each_recording_follows_its_own_row_of_the_manifest(done, speech):
    left, right = speech["apples"][:60_000], speech["table"][:40_000]
    stereo = np.stack([np.pad(left, (0, 50_000)), np.pad(right, (70_000, 0))], axis=1)
    soundfile.write(done / "archive/call.wav", stereo, 16000)
    manifest = done / "list.csv"
    header = "path,language,glossary,channel names,show\n"
    manifest.write_text(
        header
        + '0.wav,de,,,\n1.wav,,,,News\n2.wav,,"Harbour, Ferry",,\ncall.wav,en,,"Farm,Shop",\n'
    )
    assert again(done, manifest=manifest).skipped == 3
    found = {row["path"]: row for row in table(done / "out", "recordings")}
    assert (found["0.wav"]["language"], found["1.wav"]["metadata"]) == ("de", [("show", "News")])
    assert json.loads(found["2.wav"]["settings"])["decode.glossary"] == ["Harbour", "Ferry"]
    first, second = found["call.wav"]["text"].splitlines()
    assert (first[:16], second[:17]) == ("Farm: The apples", "Shop: The kitchen")
    words = [word for word in table(done / "out", "words") if word["path"] == "call.wav"]
    assert {(word["channel"], word["speaker"]) for word in words} == {(0, "Farm"), (1, "Shop")}
    assert min(word["start_time"] for word in words if word["channel"]) > 4

    shutil.rmtree(done / "cache")
    manifest.write_text(manifest.read_text().replace("News", "Weather"))
    summary = again(done, manifest=manifest)
    assert (computed(summary), summary.statuses, summary.skipped) == ({}, {"ok": 1}, 6)
    manifest.write_text(header + "0.wav,yue\n")
    with pytest.raises(UsageError, match=r"list\.csv, line 2: .*does not know that language"):
        again(done, manifest=manifest)


def test_a_file_that_moves_between_two_roots_is_not_pruned(done):
    inbox, archive = done / "inbox", done / "archive"
    inbox.mkdir()
    for name in ("x.wav", "y.wav"):
        shutil.copy(archive / "0.wav", inbox / name)
    run_directly(inbox, done)
    (inbox / "x.wav").rename(archive / "x.wav")
    assert run_directly([inbox, archive], done, prune=True).pruned == 0
    assert paths(done) == [*ALL, "x.wav", "y.wav"]


def test_a_wider_root_renames_recordings_and_keeps_them_forgotten(done):
    forget(done / "out", ["5.wav"])
    summary = again(done, root=done)
    assert (computed(summary), len(summary.moved)) == ({}, 5)
    assert paths(done) == [f"archive/{name}" for name in ALL[:5]]


def test_forget_refuses_a_name_that_could_mean_two_recordings(done, monkeypatch):
    (done / "archive/sub").mkdir()
    twin = shutil.copy(done / "archive/1.wav", done / "archive/sub/0.wav")
    again(done)
    monkeypatch.chdir(twin.parent)
    with pytest.raises(UsageError, match=r"could mean 0\.wav or sub/0\.wav"):
        forget(done / "out", ["0.wav"])
    assert forget(done / "out", [str(twin)]) == ["sub/0.wav"]


def test_rows_are_not_pruned_while_their_renamed_file_has_none(done):
    (done / "archive/0.wav").rename(done / "archive/renamed.wav")
    assert again(done, prune=True, max_time=0).pruned == 0
    assert (len(again(done, prune=True).moved), paths(done)) == (1, [*ALL[1:], "renamed.wav"])


def test_from_takes_the_oldest_results_first(done):
    again(done, from_stage="export", include=["0.wav", "1.wav"])
    order = []

    def call(stage, items):
        order.extend(item.path for item in items if stage == "export")

    again(done, from_stage="export", before=call)
    assert order == ALL[2:] + ALL[:2]


def test_runs_counts_recordings_that_are_done_as_reused_by_export(done, speech):
    soundfile.write(done / "archive/new.wav", speech["table"][:32_000], 16000)
    export = again(done).stages[-1]
    assert (export.stage, export.computed, export.reused) == ("export", 1, 6)
