"""Ways in which a run could lose a result or keep a secret without saying so."""

import errno
import fcntl
import os
import shutil
import signal
import time

import av
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tapemill.commands.forget import forget, undo
from tapemill.configs.errors import RunError
from tapemill.runtime.cache import Cache
from tapemill.runtime.summary import describe
from tapemill.stages.audio import ReaderPool
from tapemill.stages.audio.stage import _RegularBlocks
from tapemill.store.folder import read_catalogue
from tapemill.store.tables import parts
from tests.support import full, paths, rows, run_directly, table


def run(folder, *stages, **given):
    return run_directly(folder / "archive", folder, *stages, **given)


def signal_decoders(monkeypatch, number, times):
    """Signals the decoder before each of the first reads."""
    read, left = ReaderPool.read, [times]

    def signalled(self, path, sink, choice):
        def end(block):
            for child in psutil.Process().children():
                if child not in before and child.cmdline()[-1:] == ["tapemill.stages.audio.child"]:
                    child.send_signal(number)
            sink(block)

        left[0] -= 1
        return read(self, path, end if left[0] >= 0 else sink, choice)

    before = psutil.Process().children()
    monkeypatch.setattr(ReaderPool, "read", signalled)


@pytest.mark.unhurried
@pytest.mark.parametrize(
    ("number", "times", "cause"),
    [(signal.SIGHUP, 1, "was killed"), (signal.SIGSEGV, 2, "crashed"), (signal.SIGSEGV, 1, None)],
)
def test_a_decoder_that_dies_in_a_rerun_costs_no_result(
    done, examples, monkeypatch, number, times, cause
):
    shutil.copy(examples / "orchard/apples.flac", done / "archive")
    run(done, formats="txt")
    before = rows(done / "out")
    signal_decoders(monkeypatch, number, times)
    failures = run(done, "audio", include="apples.flac").failures
    assert [cause in each for each in failures.values()] == [True] * bool(cause)
    assert rows(done / "out") == before
    assert "apples" in (done / "out/transcripts/apples.flac.txt").read_text()


def test_a_setting_that_fails_on_unchanged_content_costs_no_result_but_new_content_may(done):
    before = rows(done / "out")
    assert len(run(done, track=3).failures) == 6
    assert rows(done / "out") == before
    (done / "archive/0.wav").write_text("not audio")
    assert run(done).statuses == {"failed": 1}
    assert "Recordings: 5 done already, 1 failed before." in describe(run(done))


def is_clean(out):
    return not [each for each in parts.uncompacted(out) if each[0] != "runs"]


@pytest.mark.parametrize("removal", ["forget", "prune"])
def test_removal_leaves_clean_files_though_their_times_are_ahead(done, removal):
    for file in (done / "out").rglob("*.parquet"):
        os.utime(file, (time.time() + 3600,) * 2)
    (done / "archive/0.wav").unlink()
    if removal == "forget":
        forget(done / "out", ["0.wav"])
    else:
        assert run(done, prune=True).pruned == 1
    assert is_clean(done / "out")
    assert not [file for file in (done / "out").rglob("*.parquet") if b"0.wav" in file.read_bytes()]


def test_nights_without_work_compact(done):
    run(done, "export")
    assert not is_clean(done / "out")
    for _ in range(2):
        for file in (done / "out").rglob("*.parquet"):
            os.utime(file, (0, 0))
        assert run(done).statuses == {}
    assert is_clean(done / "out")


def test_a_rename_of_case_alone_is_a_move_where_case_is_ignored(done, monkeypatch):
    (done / "archive/0.wav").rename(done / "archive/0.WAV")
    exists = os.path.lexists
    monkeypatch.setattr(
        os.path, "lexists", lambda name: exists(name) or os.fsdecode(name).endswith("0.wav")
    )
    stat = os.stat
    monkeypatch.setattr(
        os, "stat", lambda name, **more: stat(str(name).replace("0.wav", "0.WAV"), **more)
    )
    assert run(done).moved == {"0.wav": "0.WAV"}
    assert paths(done)[:2] == ["0.WAV", "1.wav"]


def test_forgetting_a_file_spares_its_namesake_under_another_root(done):
    archive = done / "archive"
    (archive / "sub").mkdir()
    (archive / "1.wav").rename(archive / "sub/0.wav")
    run(done, prune=True)
    forget(done / "out", [str(archive / "0.wav")])
    narrow = run_directly(archive / "sub", done, root=archive / "sub")
    assert (narrow.statuses, "0.wav" in paths(done)) == ({"ok": 1}, True)
    assert run(done, root=archive).ignored == {"forgotten": 1}


def test_a_forgotten_file_stays_so_when_the_archive_moves(done):
    forget(done / "out", ["0.wav"])
    moved = (done / "archive").rename(done / "elsewhere")
    assert run_directly(moved, done).ignored == {"forgotten": 1}
    undo(done / "out", ["0.wav"])
    assert run_directly(moved, done).statuses == {"ok": 1}


def test_an_unknown_extension_is_judged_by_content_and_only_once(done, monkeypatch):
    (done / "archive/0.wav").rename(done / "archive/call")
    (done / "archive/1.wav").rename(done / "archive/1.wav.part")
    (done / "archive/notes.dat").write_text("not audio")
    assert run(done).statuses == {"ok": 1}
    monkeypatch.setattr(ReaderPool, "probe", None)
    again = run(done)
    assert (again.skipped, again.ignored) == (5, {"not audio or video": 2})
    assert len(read_catalogue(done / "out").read_index("not-media")) == 1


def test_each_track_can_be_a_speaker(speech, tmp_path):
    (tmp_path / "archive").mkdir()
    with av.open(tmp_path / "archive/a.mka", "w") as file:
        streams = [file.add_stream("pcm_f32le", 16000, layout="mono") for _ in range(2)]
        for stream, samples in zip(
            streams, [speech["apples"][:40_000], speech["table"][:56_000]], strict=True
        ):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            file.mux([*stream.encode(frame), *stream.encode(None)])
    run(tmp_path, track="all", channel_names="Ann,Bo")
    found = rows(tmp_path / "out")
    assert {("Ann", "apples"), ("Bo", "kitchen")} <= {
        (w["speaker"], w["term"]) for w in found["words"]
    }
    assert found["recordings"][0]["duration"] == 3.5


def test_a_file_dated_2300_is_done_once(done):
    os.utime(done / "archive/0.wav", ns=(0, 330 * 365 * 86_400 * 10**9))
    assert [run(done).skipped for _ in range(2)] == [6, 6]


def test_a_recording_too_large_for_the_caches_disk_fails_alone(done, examples, monkeypatch):
    for name in ("harbour/morning.opus", "orchard/apples.flac"):
        shutil.copy(examples / name, done / "archive")
    add = _RegularBlocks.add

    def limited(self, more):
        if self.blocks > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        add(self, more)

    monkeypatch.setattr(_RegularBlocks, "add", limited)
    summary = run(done)
    assert summary.statuses == {"ok": 1, "failed": 1}
    assert "do not fit in" in summary.failures["morning.opus"]
    assert table(done / "out", "recordings")[-1]["retry"]


@pytest.mark.parametrize("kind", ["encode", *full("samples", "decode", "postprocess")])
def test_a_cache_that_is_deleted_mid_run_costs_only_time(done, monkeypatch, kind):
    before, write, deleted = rows(done / "out"), Cache.path, []

    def path(self, own_kind, key):
        if not deleted and list((self.folder / kind).glob("*/*.tmp")) + list(
            (self.folder / kind).glob("*/*.arrow")
        ):
            deleted.append(shutil.rmtree(self.folder, ignore_errors=True))
        return write(self, own_kind, key)

    shutil.rmtree(done / "cache")
    monkeypatch.setattr(Cache, "path", path)
    assert not run(done, "audio", include="0.wav").failures
    assert (rows(done / "out"), len(deleted)) == (before, 1)


def test_an_entry_whose_folder_goes_while_it_is_written_is_simply_lost(tmp_path):
    with Cache(tmp_path / "cache").creating(tmp_path / "cache/a/b") as file:
        shutil.rmtree(tmp_path / "cache")
        file.write(np.zeros(9).data)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (pa.ArrowMemoryError("malloc of size 64 failed"), "ran out of memory"),
        (OSError("ZSTD decompression failed: Allocation error : not enough memory"), "ran out of"),
        (pa.ArrowException("Failed to launch worker thread"), "ran out of memory"),
        (OSError(errno.EIO, "Input/output error"), "cannot be read: Input/output error"),
    ],
)
def test_a_healthy_part_is_never_called_damaged(done, monkeypatch, error, cause):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(pq.ParquetFile, "read", fail)
    with pytest.raises(RunError, match=cause) as caught:
        run(done)
    assert "delete" not in str(caught.value)


def test_a_share_without_locks_is_named_as_such(done, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(RunError, match="is on a file system without locks"):
        run(done)


def test_a_commit_that_cannot_be_listed_is_kept_for_the_next_run(done, monkeypatch):
    def refusing(real):
        def listing(folder="."):
            if str(folder).endswith("ready/segments"):
                raise PermissionError(13, "Permission denied", str(folder))
            return real(folder)

        return listing

    (done / "archive/0.wav").rename(done / "archive/renamed.wav")
    with monkeypatch.context() as patch:
        for name in ("listdir", "scandir"):
            patch.setattr(os, name, refusing(getattr(os, name)))
        with pytest.raises(RunError, match="ready/segments cannot be read: Permission denied"):
            run_directly(done / "archive", done)
    run_directly(done / "archive", done)
    assert "renamed.wav" in paths(done, "segments")
