import io
import os
import re
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from siamedge.calib.crops import record_crops
from siamedge.calib.footage import find_clips
from siamedge.calib.running import read_float_graphs
from siamedge.datasets.demo import DEMO_CLIP
from siamedge.runtime.backends import open_backend
from siamedge.runtime.model import load_model

# Some tests, and programs that they start, import ONNX Runtime themselves. test_privacy.py runs without this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    """Evaluation data that may not be redistributed: `../shared/data` beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the evaluation data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The model folder, checkpoint, ranges and recipes of version 0.1.0, from git's history."""
    paths = ["runtime/default_model", "siamnet/default.safetensors", "siamnet/recipes", "calib/ranges.json"]
    command = ["git", "archive", "--format=zip", "-0", "b5399cf", *paths]
    try:
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[1], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs git's history")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder := tmp_path_factory.mktemp("first_release"))
    return folder


@pytest.fixture(scope="session")
def graphs():
    return read_float_graphs(load_model())


@pytest.fixture(scope="session")
def crops():
    return record_crops(open_backend(load_model()), find_clips([DEMO_CLIP]), 16)


@pytest.fixture
def logs_warning(caplog):
    """`with logs_warning(pattern)` is `pytest.warns` for the log."""

    @contextmanager
    def expect(pattern):
        caplog.clear()
        yield
        assert any(re.search(pattern, one.message) for one in caplog.records if one.levelname == "WARNING")

    return expect


@pytest.fixture
def siamedge(capfd, monkeypatch, tmp_path):
    """`siamedge(*words)` runs the command line in `tmp_path`. `.fails(*words)` gives its error."""
    from siamedge.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*words):
        status = main([str(word) for word in words])
        printed = capfd.readouterr()
        assert status == 0, printed.err
        return printed.out

    def fails(*words, after_progress=False):
        status = main([str(word) for word in words])
        printed = capfd.readouterr()
        assert status != 0 and (after_progress or not printed.out) and printed.err.count("\n") == 1, printed
        return printed.err

    run.fails = fails
    return run
