"""Run one of our modules in a new Python process."""

import subprocess
import sys
from pathlib import Path


def run_python(*words: object) -> subprocess.CompletedProcess[str]:
    """Run `python WORDS` and capture its output. Paths must be absolute.

    It starts in the folder that holds this package, so it imports this very copy, installed or not.
    """
    home = Path(__file__).resolve().parents[1]
    return subprocess.run([sys.executable, *map(str, words)], cwd=home, capture_output=True, text=True)
