import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each part may import those on the lines above its own, and no others.
LAYERS = [
    {"runtime"},
    {"files", "fresh_process", "runtime_alias", "steering"},
    {"outputs"},
    {"datasets", "model_writer"},
    {"calib", "models"},
    {"export"},
    {"benchmarks", "doctor"},
    {"labeling", "training"},
    {"cli"},
    {"__main__"},
]
PARTS = set().union(*LAYERS)


def files(part):
    folder = ROOT / part if part in ("runtime", "export", "calib", "benchmarks") else ROOT / "siamedge" / part
    return list(folder.rglob("*.py")) or [folder.with_suffix(".py")]


def imports(path):
    """The libraries, and the parts of siamedge, that a file imports by absolute name."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.removeprefix("siamedge.").partition(".")[0] for name in names)


def importers(names, paths):
    return {path.relative_to(ROOT).as_posix() for path in paths if names & {*imports(path)}}


@pytest.mark.parametrize("part", sorted(PARTS))
def test_a_part_imports_only_those_below_it(part):
    level = next(index for index, layer in enumerate(LAYERS) if part in layer)
    assert not importers(set().union(*LAYERS[level:]) - {part}, files(part))


def test_the_runtime_needs_only_numpy_opencv_and_a_backend():
    allowed = {"numpy", "cv2", "onnxruntime", "openvino", "tensorrt", "tensorrt_rtx", "cuda"}
    for path in files("runtime"):
        readers = {"av", "PIL"} if path.parent.name == "video" else set()
        assert {*imports(path)} - sys.stdlib_module_names <= allowed | readers, path


def test_libraries_that_report_home_are_imported_in_one_place_each():
    paths = [*(path for part in PARTS for path in files(part)), *(ROOT / "examples").glob("*.py")]
    users = importers({"onnxruntime", "openvino", "huggingface_hub"}, paths)
    assert users == {"runtime/libraries.py", "siamedge/models/pretrained.py"}


def test_only_training_and_export_to_onnx_need_torch():
    paths = [path for part in PARTS - {"models", "training"} for path in files(part)]
    assert importers({"torch", "models", "training"}, paths) <= {
        "export/graphs.py",
        "siamedge/cli/commands/export.py",
        "siamedge/cli/commands/train.py",
        "benchmarks/gpu_kernel.py",  # for cuDNN's convolution, as a rival
    }


def test_a_copy_of_the_runtime_works_inside_another_package(tmp_path):
    shutil.copytree(ROOT / "runtime", tmp_path / "robot" / "vision")
    program = """
import sys
sys.modules["runtime"] = sys.modules["siamedge"] = sys.modules["av"] = sys.modules["PIL"] = None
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
