import shutil
import socket
import sys

import boto3
import pytest

from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError, UsageError
from tests.servers import eventually, free_port, running
from tests.support import computed, paths, rows, run_directly, table


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    port = free_port()
    endpoint, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("s3") / "log"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy")
        with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], log):
            eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
            client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
            client.create_bucket(Bucket="tapes")
            yield client, {"s3.endpoint": endpoint, "s3.region": "us-east-1"}, log


def test_a_prefix_behaves_as_a_folder_does(s3, clips, tmp_path):
    client, settings, log = s3
    for number in range(1001):  # the recordings come on the second page of the listing
        client.put_object(Bucket="tapes", Key=f"in/-{number}.txt")
    client.put_object(Bucket="tapes", Key="in/@eaDir/x.wav")
    client.put_object(Bucket="tapes", Key="inner/other.wav")
    for file in (clips / "archive").iterdir():
        client.upload_file(str(file), "tapes", f"in/{file.name}")
    shutil.copytree(clips / "cache", tmp_path / "cache")

    def run(**given):
        before = log.read_text().count("GET /tapes/in/")
        summary = run_directly("s3://tapes/in/", tmp_path, settings=settings, **given)
        return summary, log.read_text().count("GET /tapes/in/") - before

    summary, downloads = run()
    assert (summary.ignored, downloads) == ({"not audio or video": 1001, "clutter": 1}, 6)
    assert rows(tmp_path / "out", ["source", "mtime_ns"]) == rows(
        clips / "out", ["source", "mtime_ns"]
    )
    assert table(tmp_path / "out", "recordings")[0]["source"] == "s3://tapes/in/0.wav"
    assert run()[1] == 0

    shutil.rmtree(tmp_path / "cache")
    client.put_object(
        Bucket="tapes", Key="in/0.wav", Body=(clips / "archive/0.wav").read_bytes()[:-2000]
    )
    client.copy_object(Bucket="tapes", Key="in/é x/1.wav", CopySource="tapes/in/1.wav")
    client.delete_object(Bucket="tapes", Key="in/1.wav")
    summary, downloads = run(prune=True)
    assert (computed(summary)["encode"], summary.statuses, summary.pruned, downloads) == (
        1,
        {"ok": 2},
        1,
        2,
    )
    assert forget(tmp_path / "out", ["s3://tapes/in/é x/1.wav"], []) == ["é x/1.wav"]
    assert not list((tmp_path / "cache").rglob("*.tmp"))

    with pytest.raises(UsageError, match="s3://tapes/typo does not exist"):
        run_directly("s3://tapes/typo", tmp_path, settings=settings)
    with pytest.raises(RunError, match="Empty path component"):
        run_directly("s3://tapes/in//0.wav", tmp_path, settings=settings)
    away = settings | {"s3.endpoint": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(RunError, match="out of reach"):
        run_directly("s3://tapes/in", tmp_path, settings=away, prune=True)
    assert len(paths(tmp_path)) == 5
