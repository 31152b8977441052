import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import full


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize(("first", "last"), [(4, 6), *full((0, 96))])
def test_a_random_fault_is_named_loses_nothing_and_is_mended_by_one_more_run(
    clips, tmp_path, first, last
):
    library, plan, here = tmp_path / "faults.so", tmp_path / "plan", Path(__file__).parent
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, here / "faults.c", "-ldl"], check=True)
    plan.write_bytes(bytes(4096))
    shutil.copytree(clips, tmp_path / "night", ignore=shutil.ignore_patterns("out"))
    tried = subprocess.run(
        [sys.executable, "-m", "tests.archive.faults", tmp_path / "night", str(first), str(last)],
        env=os.environ | {"LD_PRELOAD": str(library), "FAULT_PLAN": str(plan)},
        cwd=here.parent.parent,
        capture_output=True,
        text=True,
    )
    assert (tried.stdout, tried.returncode) == ("", 0), tried.stdout + tried.stderr[-3000:]
