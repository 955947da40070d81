import configparser
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PACKAGES = ("runtime", "benchmarks", "calib", "siamnet", "export", "siamedge")


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    source = tmp_path / "source"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", "LICENSE-WEIGHTS"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected


def requirements(extra, **platform):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = setup["options"]["install_requires"] + setup["options.extras_require"][extra]
    parsed = [Requirement(line) for line in lines.splitlines() if line]
    return {one.name: one.specifier for one in parsed if not one.marker or one.marker.evaluate(platform)}


def test_the_jetson_extra_suits_jetpack_6_and_hides_none_of_it():
    wanted = requirements("jetson", python_version="3.10", platform_machine="aarch64")
    assert wanted.keys() == {"numpy", "onnx", "tqdm", "onnxruntime", "cuda-bindings"}
    assert "2.0" not in wanted["numpy"] and "13.0" not in wanted["cuda-bindings"]


@pytest.mark.parametrize("extra", ["cpu", "gpu", "jetson"])
def test_a_platform_has_one_onnx_runtime_and_no_torch(extra):
    names = requirements(extra).keys()
    assert len(names & {"onnxruntime", "onnxruntime-gpu"}) == 1 and "torch" not in names
