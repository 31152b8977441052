import contextlib
import functools
import gc
import os
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import settings

import tapemill.model.mlx  # noqa: F401 (before any test imports MLX, so that it finds OpenBLAS)
from tapemill.configs.settings import EngineSettings, Settings
from tapemill.flows.server import Server
from tapemill.hashing import content_hash
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.model.whisper.loading import load_engine
from tapemill.stages.audio import AudioReader
from tapemill.stages.audio.pool import ReaderPool
from tests.servers import eventually, free_port, prefect_server, running
from tests.support import run_directly

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # as the command does


class KeptServer(Server):
    def abandon(self):
        pass


class KeptReaders(ReaderPool):
    def close(self, keep=0):
        super().close(keep=2)


@pytest.fixture(scope="session")
def kept_readers():
    pools = functools.cache(KeptReaders)
    yield pools
    ReaderPool.close(pools(Settings().audio.timeout))


@pytest.fixture(scope="session")
def kept_server():
    """Stands in for `Server`: the runs of this process share one private Prefect server."""
    with contextlib.ExitStack() as stack:
        start = functools.cache(lambda: stack.enter_context(KeptServer()))
        yield lambda: contextlib.nullcontext(start())


@pytest.fixture(scope="session")
def encode_once():
    """Stands in for `CpuEngine.encode`, as many tests have the same engine hear the same sound."""
    known, real = {}, CpuEngine.encode

    def encode(engine, mel):
        if (key := (engine, content_hash(mel.tobytes()))) not in known:
            known[key] = real(engine, mel)
        return known[key]

    return encode


@pytest.fixture(autouse=True)
def without_waiting(request, monkeypatch, kept_readers, kept_server, encode_once):
    """Runs share child processes and features, use one core, and leave readers no grace period."""
    if not request.node.get_closest_marker("unhurried"):
        monkeypatch.setattr("tapemill.stages.audio.stage.ReaderPool", kept_readers)
        monkeypatch.setattr("tapemill.api.archive.Server", kept_server)
        monkeypatch.setattr("tapemill.store.tables.layout.GRACE_SECONDS", 0)
        for module in ("runtime.context", "model.whisper.loading"):
            monkeypatch.setattr(f"tapemill.{module}.available_cores", lambda: 1)
        if not request.node.nodeid.startswith("tests/model/"):
            monkeypatch.setattr(CpuEngine, "encode", encode_once)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        cases = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
        if {"browser", "prefect_api", "s3"} & {*item.fixturenames} or "mlx" in cases:
            item.add_marker(pytest.mark.system)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples" / "archive"


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings, which is not part of the repository."""
    folder = os.environ.get("TAPEMILL_TEST_DATA")
    if not folder:
        pytest.skip("TAPEMILL_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def embedding_model(data):
    if not (data / "models/campplus.onnx").exists():
        pytest.skip("TAPEMILL_TEST_DATA has no models/campplus.onnx")
    return data / "models/campplus.onnx"


@pytest.fixture(scope="session")
def tiny():
    """whisper-tiny on the CPU engine, in int8."""
    return load_engine("tiny", EngineSettings(name="cpu", threads=1))


@pytest.fixture(scope="session", params=["cpu", "mlx"])
def exact(request):
    """whisper-tiny in float32, on each engine."""
    return load_engine("tiny", EngineSettings(name=request.param, precision="float32", threads=1))


@pytest.fixture(scope="session")
def speech(examples):
    """The samples of each example, by its name without folder or extension."""
    found = {}
    with AudioReader() as reader:
        for path in sorted(examples.rglob("*.*")):
            blocks = []
            reader.read(path, blocks.append)
            found[path.stem] = np.concatenate(blocks)
    return found


@pytest.fixture(scope="session")
def said(examples):
    """The text of each example, by the same names."""
    texts = examples.with_name("texts").rglob("*.txt")
    return {file.name.partition(".")[0]: file.read_text() for file in texts}


@pytest.fixture(scope="session")
def clips(speech, tmp_path_factory):
    """Six short files of different speech, and a cache that holds their results."""
    folder = tmp_path_factory.mktemp("clips")
    (folder / "archive").mkdir()
    for number in range(6):
        samples = speech["morning"][number * 128_000 :][:64_000]
        soundfile.write(folder / f"archive/{number}.wav", samples, 16000)
    run_directly(folder / "archive", folder)
    return folder


@pytest.fixture(scope="session")
def first_night(clips, tmp_path_factory):
    """The one place for `done`, as an output folder knows its inputs, and a copy to restore."""
    parent = tmp_path_factory.mktemp("night")
    for name in ("archive", "cache"):
        shutil.copytree(clips / name, parent / "done" / name)
    run_directly(parent / "done/archive", parent / "done")
    return parent / "done", (parent / "done").rename(parent / "kept")


@pytest.fixture
def done(first_night, tmp_path):
    """A folder with `archive`, its `cache` and its `out`, as a first night left them."""
    folder, kept = first_night
    yield shutil.copytree(kept, folder)
    folder.rename(tmp_path / "done")


@pytest.fixture(scope="module")
def prefect_api(tmp_path_factory):
    """A full Prefect server, as a user would run one."""
    with prefect_server(tmp_path_factory.mktemp("prefect")) as api:
        yield api


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """moto's server on loopback, with the bucket `tapes`: a client, the settings and its log."""
    import boto3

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
