import subprocess
import sys

import pytest

from runtime.backends import BACKENDS
from siamedge import options


def test_every_back_end_can_be_named():
    assert set(options.BACKENDS) == {"auto", *BACKENDS}


@pytest.mark.parametrize("command", ["track", "demo", "eval", "bench"])
def test_help_imports_no_heavy_library(command):
    words = [sys.executable, "-X", "importtime", "-m", "siamedge", command, "--help"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "--backend" in result.stdout and "argparse" in result.stderr
    assert "numpy" not in result.stderr
