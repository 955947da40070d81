"""What `make demo` would do on other machines."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(
    not shutil.which("make") or Path("/etc/nv_tegra_release").exists(), reason="needs make, and no Jetson"
)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def make_demo(folder, cuda, has_libgl):
    """With programs that only say how they were called. `siamedge build` fails."""
    for name in ("Makefile", "setup.cfg"):
        shutil.copy(ROOT / name, folder)
    header = f"| NVIDIA-SMI 550.54  Driver Version: 550.54  CUDA Version: {cuda} |"
    script(folder / "bin/nvidia-smi", f"echo '{header}'" if cuda else "exit 9")
    script(folder / "bin/python3", f'[ "$1" != -c ] || exit {int(not has_libgl)}')
    script(folder / ".venv/bin/python", 'echo "python $*"')
    script(folder / ".venv/bin/siamedge", 'echo "ran $1"; [ "$1" != build ]')
    environment = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    done = subprocess.run(["make", "-s", "demo"], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.endswith("ran demo\n"), done
    return done.stdout


@pytest.mark.parametrize(
    ("cuda", "has_libgl", "extra"),
    [
        (None, True, "cpu"),
        (None, False, "cpu-headless"),
        ("12.4", True, "cpu"),
        ("13.0", True, "gpu"),
        ("13.0", False, "gpu-headless"),
    ],
)
def test_the_demo_runs_with_the_extra_that_suits_the_machine(tmp_path, cuda, has_libgl, extra):
    printed = make_demo(tmp_path, cuda, has_libgl)
    assert f"--editable .[{extra}]" in printed
    assert ("No engines were built" in printed) == (cuda == "13.0")
    assert ("driver is for CUDA 12" in printed) == (cuda == "12.4")


def test_gaining_or_losing_libgl_swaps_opencv(tmp_path):
    for has_libgl, removed in [
        (False, "opencv-python"),
        (True, "opencv-python-headless"),
        (False, "opencv-python"),
    ]:
        assert f"uninstall --yes {removed}\n" in make_demo(tmp_path, None, has_libgl)
