"""`make test-jetson`. It takes too long for `make test`, which passes over a file of this name."""

import csv
import json
import signal

import numpy as np
import pytest

from siamedge import Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.geometry import iou
from siamedge.runtime.video import read_frames
from tests.jetson.board import JETPACK_6, JETPACK_7, ROOT, Board

_VERSIONS = """
import json, os, platform, cv2, numpy, onnx, tensorrt_bindings
cv2.resize(numpy.zeros((4, 4), "uint8"), (2, 2))
homes = [cv2.__file__, tensorrt_bindings.__file__]
print(json.dumps([platform.machine(), platform.python_version(), numpy.__version__, os.cpu_count(), homes]))
"""


@pytest.fixture(scope="module")
def flash(tmp_path_factory):
    boards = {}

    def board_with(jetpack):
        if jetpack not in boards:
            board = Board(
                jetpack, ROOT / "build" / f"orin-{jetpack.release}", tmp_path_factory.mktemp("home")
            )
            board.install()
            boards[jetpack] = board
        return boards[jetpack]

    return board_with


@pytest.fixture(scope="module")
def orin(flash):
    return flash(JETPACK_6)


@pytest.fixture(scope="module")
def boxes_on_x86():
    frames = read_frames(DEMO_CLIP)
    with Tracker(backend="onnxruntime") as tracker:
        tracker.init(next(frames), DEMO_BOX)
        return np.array([DEMO_BOX, *(tracker.update(frame)[1] for frame in frames)])


def doctor(board, gpu):
    done = board.python("-m", "siamedge", "doctor", gpu=gpu)
    print(done.stdout)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return {line[8:22].strip(): line[:8].strip() for line in done.stdout.splitlines() if line[0] != " "}


def assert_tracks_as_on_x86(board, expected, backend):
    words = ["track", DEMO_CLIP, "--box", ",".join(map(str, DEMO_BOX))]
    done = board.python("-m", "siamedge", *words, gpu=backend == "tensorrt")
    assert done.returncode == 0 and backend in done.stderr and "Warning" not in done.stderr, done.stderr
    rows = list(csv.DictReader(done.stdout.splitlines()))
    boxes = np.array([[float(row[key]) for key in "xywh"] for row in rows])
    overlaps = iou(boxes, expected)
    print(f"\n{backend}: {len(rows)} frames, IoU with x86 {overlaps.mean():.4f}, least {overlaps.min():.4f},")
    print(f"at most {np.abs(boxes - expected).max():.2f} px apart")
    # The CPU, the backend and OpenCV's version all differ, so the digits do too.
    assert all(row["found"] == "1" for row in rows) and overlaps.min() > 0.9 and overlaps.mean() > 0.97


def assert_system_is_intact(board, jetpack):
    done = board.python("-c", _VERSIONS)
    assert done.returncode == 0, done.stderr
    machine, python, numpy, cores, homes = json.loads(done.stdout)
    assert (machine, python.rpartition(".")[0], numpy[:2], cores) == ("aarch64", jetpack.python, "1.", 4)
    assert not any(str(board.home) in home for home in homes)


def test_installing_on_jetpack_6_leaves_the_systems_modules_working(orin):
    assert_system_is_intact(orin, JETPACK_6)


def test_the_board_is_one_on_which_onnx_runtime_aborts(orin):
    program = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); import onnxruntime"
    assert orin.python("-c", program).returncode == -signal.SIGABRT


def test_naming_onnx_runtime_is_an_error_with_the_cause(orin):
    done = orin.python("-m", "siamedge", "demo", "--backend", "onnxruntime")
    assert done.returncode == 1 and "cores offline" in done.stderr


def test_with_no_engines_it_tracks_on_the_cpu(orin, boxes_on_x86):
    assert_tracks_as_on_x86(orin, boxes_on_x86, "openvino")


def test_doctor_reports(orin):
    found = doctor(orin, gpu=True)
    assert found["ONNX Runtime"] == "absent"
    assert [found[topic] for topic in ("Tracker", "GPU", "NVRTC", "TensorRT", "Plugin")] == ["ok"] * 5
    # The wheel that stands in for JetPack's OpenCV does lack it.
    assert [topic for topic, status in found.items() if status == "problem"] == ["GStreamer"]


def test_build_proves_plugin_engines_that_then_track(orin, boxes_on_x86):
    done = orin.python("-m", "siamedge", "build", gpu=True)
    print(done.stdout)
    assert done.returncode == 0 and "mean overlap" in done.stdout and "native" not in done.stdout, done.stderr
    assert_tracks_as_on_x86(orin, boxes_on_x86, "tensorrt")


def test_installing_on_jetpack_7_leaves_the_systems_modules_working(flash):
    board = flash(JETPACK_7)
    assert_system_is_intact(board, JETPACK_7)
    assert doctor(board, gpu=False)["Tracker"] == "ok"
