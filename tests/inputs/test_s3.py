import shutil

import pytest
from werkzeug.serving import make_ssl_devcert

from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError, UsageError
from tests.inputs.gateways import s3_gateway, tunnelling_proxy
from tests.servers import free_port
from tests.support import computed, paths, rows, run_directly, table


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
    assert (computed(summary)["encode"], summary.statuses, len(summary.moved), downloads) == (
        1,
        {"ok": 2},
        1,
        2,
    )
    assert forget(tmp_path / "out", ["s3://tapes/in/é x/1.wav"]) == ["é x/1.wav"]
    assert not list((tmp_path / "cache").rglob("*.tmp"))

    with pytest.raises(UsageError, match="s3://tapes/typo does not exist"):
        run_directly("s3://tapes/typo", tmp_path, settings=settings)
    with pytest.raises(RunError, match="Empty path component"):
        run_directly("s3://tapes/in//0.wav", tmp_path, settings=settings)
    away = settings | {"s3.endpoint": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(RunError, match="out of reach"):
        run_directly("s3://tapes/in", tmp_path, settings=away, prune=True)
    assert len(paths(tmp_path)) == 5


def test_an_archived_object_is_named_fails_nothing_and_is_taken_once_restored(s3, done, caplog):
    client, settings, _ = s3
    body = (done / "archive/0.wav").read_bytes()
    client.put_object(Bucket="tapes", Key="cold/a.wav", Body=body, StorageClass="GLACIER")
    with caplog.at_level("INFO", "tapemill"):
        summary = run_directly("s3://tapes/cold", done, settings=settings)
    assert (summary.archived, summary.failures, len(paths(done))) == (("a.wav",), {}, 6)
    assert "a.wav is archived (Glacier)" in caplog.text
    client.restore_object(Bucket="tapes", Key="cold/a.wav", RestoreRequest={"Days": 1})
    assert run_directly("s3://tapes/cold", done, settings=settings).statuses == {"ok": 1}


def test_credentials_for_one_prefix_work_through_a_proxy_with_a_private_ca(
    s3, done, tmp_path, monkeypatch
):
    client, settings, _ = s3
    client.upload_file(str(done / "archive/0.wav"), "tapes", "team/a.wav")
    certificate, key = make_ssl_devcert(str(tmp_path / "private"), host="localhost")
    with (
        s3_gateway(settings["s3.endpoint"], "team/", certificate, key) as endpoint,
        tunnelling_proxy() as (proxy, tunnels),
    ):
        settings = settings | {"s3.endpoint": endpoint}
        for name in ("no_proxy", "NO_PROXY", "https_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTPS_PROXY", proxy)
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        assert run_directly("s3://tapes/team", done, settings=settings).statuses == {"ok": 1}
        assert set(tunnels) == {endpoint.removeprefix("https://")}
        with pytest.raises(RunError, match="ACCESS_DENIED"):
            run_directly("s3://tapes/other", done, settings=settings)
        monkeypatch.setenv("NO_PROXY", "localhost")
        tunnels.clear()
        direct = settings | {"s3.region": "eu-west-1"}  # new settings make a new client
        assert (run_directly("s3://tapes/team", done, settings=direct).skipped, tunnels) == (1, [])
