import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "runtime": set(),  # not even itself by name, so that a copy works inside another package
    "benchmarks": {"runtime", "benchmarks"},
    "calib": {"runtime", "benchmarks", "calib"},
    "siamnet": {"runtime", "benchmarks", "siamnet"},
    "export": {"runtime", "benchmarks", "calib", "siamnet", "export"},
    "siamedge": {"runtime", "benchmarks", "calib", "siamnet", "export", "siamedge"},
}
# A script that only hands its arguments to the command line.
SCRIPT = ROOT / "export" / "build_engine.py"


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def importers(package):
    return {(path, name) for path in (ROOT / package).rglob("*.py") for name in imports(path)}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_packages_import_only_those_below_them(package):
    forbidden = MAY_IMPORT.keys() - MAY_IMPORT[package]
    assert not [(path, name) for path, name in importers(package) if name in forbidden and path != SCRIPT]


def test_the_runtime_needs_only_numpy_opencv_and_a_back_end():
    libraries = {name for _, name in importers("runtime")} - sys.stdlib_module_names
    assert libraries <= {"numpy", "cv2", "onnxruntime", "openvino", "tensorrt", "tensorrt_rtx", "cuda"}


def test_libraries_that_report_home_are_imported_in_one_place_each():
    users = {
        path.relative_to(ROOT).as_posix()
        for package in [*MAY_IMPORT, "examples"]
        for path, name in importers(package)
        if name in ("onnxruntime", "openvino", "huggingface_hub")
    }
    assert users == {"runtime/libraries.py", "siamnet/pretrained.py"}


def test_only_training_and_export_to_onnx_need_torch():
    users = {
        path.relative_to(ROOT).as_posix()
        for package in MAY_IMPORT.keys() - {"siamnet"}
        for path, name in importers(package)
        if name in ("torch", "siamnet")
    }
    assert users <= {
        "export/graphs.py",
        "siamedge/commands/export.py",
        "siamedge/commands/train.py",
        "benchmarks/gpu_kernel.py",  # for cuDNN's convolution, as a rival
    }


def test_a_copy_of_the_runtime_works_inside_another_package(tmp_path):
    shutil.copytree(ROOT / "runtime", tmp_path / "robot" / "vision")
    program = """
import sys
sys.modules["runtime"] = None
import numpy
from robot.vision import Tracker
frame = numpy.full((120, 160, 3), 200, "uint8")
frame[40:70, 50:80] = 30
tracker = Tracker()
tracker.init(frame, (50, 40, 30, 30))
found, box = tracker.update(numpy.roll(frame, 9, axis=1))
assert found and abs(box[0] - 59) < 3, box
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
