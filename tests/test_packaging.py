import email
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from siamedge.runtime.model import BUNDLED_MODEL

ROOT = Path(__file__).parents[1]
BESIDE = ("runtime", "benchmarks", "calib", "export")
INSTALLED_AS = {"siamedge": "siamedge", "alias": "runtime"} | {name: f"siamedge/{name}" for name in BESIDE}
TWO_NAMES = """
import runtime.video.recording, siamedge.runtime.backends.base
from runtime import Tracker
from runtime.backends.base import Backend
from runtime.video import read_frames
assert runtime is siamedge.runtime and Tracker is siamedge.Tracker
assert Backend is siamedge.runtime.backends.base.Backend and read_frames is siamedge.runtime.video.read_frames
"""
PROGRAM = """
from siamedge import Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import read_frames
import siamedge.benchmarks.metrics, siamedge.export.engines
import benchmarks.mine

frame = next(read_frames(DEMO_CLIP))
tracker = Tracker(backend="onnxruntime")
tracker.init(frame, DEMO_BOX)
assert tracker.update(frame)[0]
"""


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The source without the links that the Makefile adds."""
    folder = tmp_path_factory.mktemp("clone")
    for name in INSTALLED_AS:
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*", *BESIDE)
        )
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", "LICENSE-WEIGHTS"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """Unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(folder)!r})"
    python("-c", build, cwd=clone)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


@pytest.fixture(params=["clone", "wheel", "editable"])
def home(request):
    return None if request.param == "editable" else request.getfixturevalue(request.param)


def python(*words, cwd, home=None):
    """With a `home`, siamedge comes from there alone: -S leaves out the editable install."""
    paths = {"PYTHONPATH": os.pathsep.join([str(home), sysconfig.get_path("purelib")])} if home else {}
    command = [sys.executable, *(["-S"] if home else []), *words]
    done = subprocess.run(command, cwd=cwd, env=os.environ | paths, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_holds_every_file_under_two_names(clone, wheel):
    expected = {f"{place}/{file}" for name, place in INSTALLED_AS.items() for file in files_in(clone / name)}
    held = {name for name in files_in(wheel) if ".dist-info" not in name}
    assert {name for name in held ^ expected if "__pycache__" not in name} == set()
    fields = email.message_from_bytes(next(wheel.glob("*.dist-info/METADATA")).read_bytes())
    assert "weights-non-commercial" in fields["License"]
    assert "LICENSE-WEIGHTS" in fields.get_all("License-File")


def test_runtime_is_siamedge_runtime(home, tmp_path):
    python("-c", TWO_NAMES, cwd=tmp_path, home=home)


def test_a_users_own_modules_are_neither_run_nor_hidden(home, tmp_path):
    for name in ("runtime", "export", "calib"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user wrote this')")
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks" / "mine.py").touch()
    if home and (home / "setup.cfg").exists():  # on PYTHONPATH, a clone's folders outrank a mere namespace
        (tmp_path / "benchmarks" / "__init__.py").touch()
    python("-c", PROGRAM, cwd=tmp_path, home=home)


def test_the_build_script_runs_in_a_bare_clone(clone, tmp_path):
    assert "siamedge build" in python(clone / "export/build_engine.py", "--help", cwd=tmp_path, home=tmp_path)


def test_strict_mypy_sees_real_types_under_both_names(wheel, tmp_path):
    (tmp_path / "robot.py").write_text("""
import runtime
from runtime.video import read_frames
from siamedge import Tracker

tracker: runtime.Tracker = Tracker()
for frame in read_frames("clip.mp4"):
    reveal_type(frame)
    reveal_type(tracker.update(frame))
tracker.update("clip.mp4")  # type: ignore[arg-type]
""")
    printed = python("-m", "mypy", "--strict", "robot.py", cwd=tmp_path, home=wheel).replace("builtins.", "")
    assert "numpy.ndarray" in printed and "tuple[bool, tuple[float, float, float, float]]" in printed


def test_a_copy_of_the_runtime_or_its_model_carries_the_weights_terms():
    terms = re.search(r"They start from.*warranty\.", (ROOT / "LICENSE-WEIGHTS").read_text(), re.DOTALL)[0]
    assert terms in (BUNDLED_MODEL / "LICENSE-WEIGHTS").read_text()
