import os
from pathlib import Path

import pytest
from hypothesis import settings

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
