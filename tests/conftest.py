import os
from pathlib import Path

import pytest

# Some tests, and programs that they start, import ONNX Runtime themselves. test_privacy.py runs without this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    """Evaluation data that may not be redistributed: `../shared/data` beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the evaluation data in ../shared/data")
    return folder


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

    def fails(*words):
        status = main([str(word) for word in words])
        printed = capfd.readouterr()
        assert status != 0 and not printed.out and printed.err.count("\n") == 1, printed
        return printed.err

    run.fails = fails
    return run
