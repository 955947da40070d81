import configparser
import email
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from runtime.model import BUNDLED_MODEL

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
    (description,) = (name for name in zipfile.ZipFile(wheel).namelist() if name.endswith("/METADATA"))
    fields = email.message_from_bytes(zipfile.ZipFile(wheel).read(description))
    assert "weights-non-commercial" in fields["License"] and "LICENSE-WEIGHTS" in fields.get_all(
        "License-File"
    )


def test_a_copy_of_the_runtime_or_its_model_carries_the_weights_terms():
    terms = re.search(r"They start from.*warranty\.", (ROOT / "LICENSE-WEIGHTS").read_text(), re.DOTALL)[0]
    assert terms in (BUNDLED_MODEL / "LICENSE-WEIGHTS").read_text()


def requirements(extra, **platform):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = setup["options"]["install_requires"] + setup["options.extras_require"][extra]
    parsed = [Requirement(line) for line in lines.splitlines() if line]
    return {one.name: one.specifier for one in parsed if not one.marker or one.marker.evaluate(platform)}


@pytest.mark.parametrize(
    ("python", "cuda"), [("3.10", "12.9"), ("3.12", "13.0")], ids=["JetPack 6", "JetPack 7"]
)
def test_the_jetson_extra_suits_jetpack_and_hides_none_of_it(python, cuda):
    wanted = requirements("jetson", python_version=python, platform_machine="aarch64")
    assert wanted.keys() == {"numpy", "onnx", "tqdm", "onnxruntime", "openvino", "cuda-bindings"}
    assert "2.0" not in wanted["numpy"] and list(wanted["cuda-bindings"].filter(["12.9", "13.0"])) == [cuda]


@pytest.mark.parametrize("extra", ["cpu", "gpu"])
def test_a_headless_extra_differs_only_in_opencv(extra):
    expected = requirements(extra)
    expected["opencv-python-headless"] = expected.pop("opencv-python")
    assert requirements(f"{extra}-headless") == expected


@pytest.mark.parametrize("extra", ["cpu", "gpu", "jetson"])
def test_a_platform_has_one_onnx_runtime_and_no_torch(extra):
    names = requirements(extra).keys()
    assert len(names & {"onnxruntime", "onnxruntime-gpu"}) == 1 and "torch" not in names
