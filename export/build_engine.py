"""`python export/build_engine.py ...` is `siamedge build ...`, whether or not the package is installed."""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    sys.argv.insert(1, "build")
    runpy.run_module("siamedge", run_name="__main__")
