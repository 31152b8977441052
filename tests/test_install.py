"""The main job, installed outside the checkout."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import table

pytestmark = pytest.mark.system

CHECKOUT = Path(__file__).parent.parent


def call(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """The working tree's tracked and new files, as a repository of its own."""
    listed = call(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in filter(None, listed.split("\0")):
        if (CHECKOUT / name).exists():
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, tmp_path / "clone" / name, follow_symlinks=False)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *words, cwd=tmp_path / "clone")
    return tmp_path / "clone"


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_the_installed_package_transcribes(clone, examples, tmp_path, source):
    wanted = f"git+{clone.as_uri()}"
    if source == "wheel":  # by way of the sdist, which is where packages get lost
        call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=clone)
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, (packages,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        wanted,
        cwd=tmp_path,
    )
    assert {path.name.partition("-")[0] for path in packages.iterdir()} == {"tapemill"}
    # The dependencies are borrowed. This way the checkout's editable install does not come along.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    shutil.rmtree(clone)

    flags = (
        "-o",
        "out",
        "--cache",
        "cache",
        "--model",
        "tiny",
        "--config",
        "exact",
        "--formats",
        "srt",
    )
    call(tmp_path / "env/bin/tapemill", "run", examples / "orchard", *flags, cwd=tmp_path)
    assert "empty baskets" in table(tmp_path / "out", "recordings")[0]["text"]
    call(tmp_path / "env/bin/tapemill", "report", "out", cwd=tmp_path)
    assert {"apples.flac.srt", "style.css"} <= {file.name for file in tmp_path.glob("out/*/*")}
    where = call(python, "-c", "import tapemill.model as m; print(m.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(packages)
