import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import tapemill.model.mlx  # noqa: F401 (before any test imports MLX, so that it finds OpenBLAS)
from tapemill.configs.settings import Engine
from tapemill.model.loading import load_engine
from tapemill.stages.media import Reader
from tests.servers import prefect_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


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
def tiny():
    """whisper-tiny on the CPU engine, in int8."""
    return load_engine("tiny", Engine(name="cpu"))


@pytest.fixture(scope="session", params=["cpu", "mlx"])
def exact(request):
    """whisper-tiny in float32, on each engine."""
    return load_engine("tiny", Engine(name=request.param, precision="float32"))


@pytest.fixture(scope="session")
def speech(examples):
    """The samples of each example, by its name without folder or extension."""
    found = {}
    with Reader() as reader:
        for path in sorted(examples.rglob("*.*")):
            blocks = []
            reader.read(path, blocks.append)
            found[path.stem] = np.concatenate(blocks)
    return found


@pytest.fixture(scope="module")
def prefect_api(tmp_path_factory):
    """A full Prefect server, as a user would run one."""
    with prefect_server(tmp_path_factory.mktemp("prefect")) as api:
        yield api
