import itertools
import re
import shutil
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tapemill.commands.check import problems
from tapemill.commands.correct import correct
from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.settings import S3Settings
from tapemill.inputs.s3 import connect
from tapemill.store.publishing import stores
from tapemill.store.tables.layout import has_gaps
from tapemill.store.tables.schemas import TABLES
from tests.inputs.gateways import serving
from tests.support import full, places, redo, run_bare, run_directly, table, tapemill

_numbers = itertools.count()


@pytest.fixture(params=["folder", "s3"])
def copy(request, done):
    """A place to publish to, which the test reads and writes by other means than tapemill's."""
    if request.param == "folder":
        root, settings, filesystem = done / "copy", {}, None

        def files():
            return {
                str(f.relative_to(root)): f.read_bytes() for f in root.rglob("*") if f.is_file()
            }

        def put(name, content):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)

        def delete(name):
            (root / name).unlink()
    else:
        client, settings, _ = request.getfixturevalue("s3")
        root = f"s3://tapes/{(prefix := f'copy {next(_numbers)}')}"
        filesystem = connect(
            S3Settings(endpoint=settings["s3.endpoint"], region="us-east-1"), "tapes"
        )

        def files():
            listed = client.list_objects_v2(Bucket="tapes", Prefix=f"{prefix}/").get("Contents", ())
            return {
                key.removeprefix(f"{prefix}/"): client.get_object(Bucket="tapes", Key=key)[
                    "Body"
                ].read()
                for key in (each["Key"] for each in listed)
                if key != f"{prefix}/transcripts/"  # Arrow's mark of a folder
            }

        def put(name, content):
            client.put_object(Bucket="tapes", Key=f"{prefix}/{name}", Body=content)

        def delete(name):
            client.delete_object(Bucket="tapes", Key=f"{prefix}/{name}")

    def run(**given):
        given = {"publish": str(root), "formats": "txt", "settings": settings} | given
        return run_directly(done / "archive", done, **given).published

    def check():
        """The copy has the same rows and text files, and no bytes of earlier rows."""
        for each in TABLES:
            where = f"{root}/{each.name}".removeprefix("s3://")
            wanted = pq.read_table(done / "out" / each.name).to_pylist()
            assert pq.read_table(where, filesystem=filesystem).to_pylist() == wanted
        there = files()
        for name in [name for name in there if name.endswith(".parquet")]:
            assert not has_gaps(
                pq.read_metadata(pa.BufferReader(there.pop(name))), len(files()[name])
            )
        local = (file for file in (done / "out/transcripts").rglob("*") if file.is_file())
        assert there == {str(f.relative_to(done / "out")): f.read_bytes() for f in local}

    return SimpleNamespace(files=files, put=put, delete=delete, run=run, check=check)


@pytest.fixture
def uploads(monkeypatch):
    """The names written, in order. An upload fails, after its work, when `fail_at` have begun."""
    seen = SimpleNamespace(names=[], fail_at=None)
    for store in (stores._Folder, stores._Bucket):

        def write(self, name, content, real=store.write):
            seen.names.append(name)
            fails = len(seen.names) == seen.fail_at
            real(self, name, content)
            if fails:
                raise OSError("The connection was reset")

        monkeypatch.setattr(store, "write", write)
    return seen


def test_only_what_changed_is_sent_and_recordings_goes_last(done, copy, uploads):
    assert (copy.run().written, uploads.names[-1]) == (12, "recordings/part-00000.parquet")
    copy.check()
    uploads.names.clear()
    copy.run()
    assert uploads.names == ["runs/part-00000.parquet"]
    (done / "archive/anna é").mkdir()
    (done / "archive/0.wav").rename(done / "archive/anna é/a #1+%20.wav")
    uploads.names.clear()
    assert copy.run(prune=True).removed == 1
    assert [name for name in uploads.names if "txt" in name] == [
        "transcripts/anna é/a #1+%20.wav.txt"
    ]
    copy.check()
    copy.delete("words/part-00000.parquet")
    assert copy.run().written == 2
    forget(done / "out", ["anna é/a #1+%20.wav"])
    copy.check()
    assert not any(b"anna" in file.read_bytes() for file in (done / "out/.tapemill").glob("*/pub*"))


def test_a_correction_and_redaction_are_carried_over(done, copy):
    copy.run()
    text = next(row["text"] for row in table(done / "out", "recordings") if row["path"] == "1.wav")
    (done / "new.txt").write_text(f"{text} Zanzibar.")
    correct(done / "out", "1.wav", done / "new.txt")
    assert b"Zanzibar" in copy.files()["transcripts/1.wav.txt"]
    copy.check()
    (done / "secrets.txt").write_text("zanzibar\n")
    copy.run(redact=done / "secrets.txt")
    assert b"[REDACTED]" in copy.files()["transcripts/1.wav.txt"]
    copy.check()


def test_what_others_put_there_is_left_alone(done, copy, caplog):
    theirs = {"notes.txt": b"a", "words/README": b"b", "transcripts/0.wav.txt": b"Theirs"}
    for name, content in theirs.items():
        copy.put(name, content)
    copy.run()
    copy.put("transcripts/1.wav.txt", b"Edited there")
    forget(done / "out", ["0.wav", "1.wav"])
    caplog.clear()
    copy.run()
    assert copy.files().items() >= (theirs | {"transcripts/1.wav.txt": b"Edited there"}).items()
    assert "transcripts/1.wav.txt is not as tapemill published it" in caplog.text


def test_another_folders_table_is_not_overwritten(done, copy):
    copy.put("words/part-00000.parquet", b"Theirs")
    with pytest.raises(RunError, match=r"words/part-00000\.parquet is not as .* published it"):
        copy.run()
    assert copy.files() == {"words/part-00000.parquet": b"Theirs"}


@pytest.mark.parametrize("fail_at", [9, *full(3)])
def test_the_next_run_finishes_a_failed_upload_and_knows_its_own_files(
    done, copy, uploads, fail_at
):
    uploads.fail_at = fail_at
    with pytest.raises(RunError, match=r"connection was reset.*the next run finishes"):
        copy.run()
    assert "did not finish" in problems(done / "out")[0]
    assert "recordings/part-00000.parquet" not in copy.files()
    outcomes = {row["run_id"]: row["outcome"] for row in table(done / "out", "runs")}
    assert (list(outcomes.values()), len(table(done / "out", "runs"))) == (["ok", "error"], 22)
    for number in range(5):
        (done / f"archive/{number}.wav").unlink()
    copy.run(prune=True)
    copy.check()
    assert problems(done / "out") == []


def test_a_missing_bucket_is_exit_3_and_loses_nothing(done, s3):
    client, settings, _ = s3
    flags = [word for each in settings.items() for word in ("--set", "=".join(each))]
    words = "run", done / "archive", *places(done), "--publish", "s3://later/a/", *flags
    failed = tapemill(*words)
    assert (failed.returncode, "Traceback" in failed.stderr) == (3, False)
    assert re.search("Publishing to s3://later/a failed: .*bucket", failed.stderr)
    client.create_bucket(Bucket="later")
    assert "Published 6 files to s3://later/a." in tapemill(*words).stdout


def test_a_share_that_was_unmounted_for_a_while_is_caught_up(done):
    def run():
        run_directly(done / "archive", done, publish=done / "share", formats="txt")

    run()
    (done / "share").rename(done / "unmounted")
    with pytest.raises(RunError, match="the copy is not there"):
        forget(done / "out", ["0.wav"])
    assert not (done / "share").exists()
    run()  # into the mount point
    shutil.rmtree(done / "share")
    (done / "unmounted").rename(done / "share")
    run()
    assert (
        len(table(done / "share", "recordings")) == len(list(done.glob("share/transcripts/*"))) == 5
    )


def test_a_copy_of_the_output_folder_leaves_the_published_one_alone(done):
    run_directly(done / "archive", done, publish=done / "share")
    before = table(done / "share", "recordings")
    shutil.copytree(done / "out", done / "trial/out")
    forget(done / "trial/out", ["0.wav"])
    redo(done / "trial", ["1.wav"], {"decode.beam_size": 2})
    assert run_bare(done / "archive", done / "trial", language="en").published is None
    with pytest.raises(UsageError, match=r"is the published copy of .*out, and .* is a copy"):
        run_bare(done / "archive", done / "trial", publish=done / "share")
    assert table(done / "share", "recordings") == before
    assert run_bare(done / "archive", done).published.written == 1


def test_a_moved_output_folder_publishes_only_once_it_is_told_to(done):
    run_directly(done / "archive", done, publish=done / "share")
    (done / "new").mkdir()
    forget((done / "out").rename(done / "new/out"), ["0.wav"])
    assert len(table(done / "share", "recordings")) == 6
    assert "If this folder has moved, give --publish again" in problems(done / "new/out")[0]
    run_bare(done / "archive", done / "new", publish=done / "share")
    assert (len(table(done / "share", "recordings")), problems(done / "new/out")) == (5, [])


def test_a_copy_stays_as_it_is_once_publishing_has_ended(done, caplog):
    run_directly(done / "archive", done, publish=done / "snapshot")
    run_directly(done / "archive", done, publish="none")
    forget(done / "out", ["0.wav"])
    assert len(table(done / "snapshot", "recordings")) == 6
    assert "snapshot was not updated" in caplog.text


@pytest.mark.parametrize(
    "place", ["out", "out/copy", "other", "archive/0.wav", "gs://bucket", "s3:/bucket"]
)
def test_a_place_that_cannot_hold_a_copy_is_refused(done, place):
    shutil.copytree(done / "out", done / "other")
    with pytest.raises(
        UsageError, match=r"a folder of its own|not a supported location|starts with s3://"
    ):
        run_directly(done / "archive", done, publish=place if ":" in place else done / place)


def test_an_empty_file_that_a_failed_upload_left_is_replaced(done, monkeypatch):
    real = stores._Folder.write

    def fail(self, name, content):
        real(self, name, b"")
        raise OSError("the upload could not be created")

    with monkeypatch.context() as patch:
        patch.setattr(stores._Folder, "write", fail)
        with pytest.raises(RunError, match="could not be created"):
            run_bare(done / "archive", done, formats="txt", publish=done / "copy")
    run_bare(done / "archive", done)
    assert min(file.stat().st_size for file in done.glob("copy/*/*")) > 0
    assert problems(done / "out") == []


def test_an_upload_is_a_plain_put_which_every_s3_server_takes(monkeypatch):
    monkeypatch.delenv("AWS_REQUEST_CHECKSUM_CALCULATION", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    received = []

    class OldServer(BaseHTTPRequestHandler):
        def do_PUT(self):
            checksums = [name for name in self.headers if re.search("(?i)checksum|trailer", name)]
            received.append((checksums, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with serving(OldServer) as port:
        s3 = S3Settings(endpoint=f"http://127.0.0.1:{port}", region="us-east-1")
        stores.open_store("s3://tapes/a", s3).write("transcripts/a.txt", b"words")
    assert received == [([], b"words")]
