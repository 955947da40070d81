import json
import shutil
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import onnx
import pytest

from siamedge import Tracker
from siamedge.calib import calibrate
from siamedge.calib.footage import Clip
from siamedge.calib.quantize import _Effort, _trials
from siamedge.calib.ranges import BUNDLED_RANGES
from siamedge.datasets.demo import DEMO_CLIP
from siamedge.runtime.backends import _engines, available_backends, open_backend
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import engine_cache_folder, load_model
from siamedge.runtime.video import read_frames
from tests.video_support.footage import is_on, panning


def frame_folder(folder, frames):
    folder.mkdir()
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{index}.jpg"), frame)
    return folder


@pytest.mark.parametrize("backend", available_backends(load_model()))
def test_the_bundled_ranges_give_a_model_that_tracks(bundled_int8, backend):
    # Single steps from the truth: over a whole clip, one close call would decide the result.
    frames, boxes = panning(5, step=12)
    with Tracker(bundled_int8.model.folder, backend) as quantized, Tracker(backend="onnxruntime") as exact:
        overlaps = []
        for first, second, box, truth in zip(frames, frames[1:], boxes, boxes[1:], strict=False):
            for tracker in (quantized, exact):
                tracker.init(first, box)
            found, result = quantized.update(second)
            assert found and is_on(result, truth)
            overlaps.append(iou(result, exact.update(second)[1]))
    assert np.median(overlaps) > 0.85  # standing still gives 0.58


@pytest.mark.parametrize("branch", ["template", "search"])
def test_most_multiply_adds_are_int8(bundled_int8, branch):
    model = onnx.load_from_string(bundled_int8.model.read(f"{branch}.onnx"))
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {v.name: [axis.dim_value for axis in v.type.tensor_type.shape.dim] for v in graph.value_info}
    shapes |= {tensor.name: tensor.dims for tensor in graph.initializer}
    integer = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    spec = bundled_int8.model.spec  # inference gives no size for the last layers, which have the output's
    cells = np.prod((spec.kernel_shape if branch == "template" else spec.map_shape)[1:])
    work = {True: 0, False: 0}
    for node in graph.node:
        if node.op_type == "Conv":
            area = np.prod(shapes.get(node.output[0], [0] * 4)[2:]) or cells
            work[integer.issuperset(node.input[:2])] += np.prod(shapes[node.input[1]]) * area
    assert work[True] / sum(work.values()) >= 0.8


def test_unlabeled_footage_calibrates_and_its_ranges_rebuild_the_same_model(siamedge, tmp_path):
    footage = frame_folder(tmp_path / "footage", islice(read_frames(DEMO_CLIP), 18))
    assert "mean overlap" in siamedge("calibrate", footage, "--out", "first")
    siamedge("calibrate", "first/ranges.json", "--out", "second")
    first, second = load_model(tmp_path / "first"), load_model(tmp_path / "second")
    assert first.spec.precision == "int8" and first.digests == second.digests
    assert first.read("ranges.json") != BUNDLED_RANGES.read_bytes()
    assert "from other input" in siamedge.fails("calibrate", "--out", "first")
    assert "is an input" in siamedge.fails("calibrate", "first/ranges.json", "--out", "first", "--overwrite")


@pytest.mark.parametrize("noise", [0, 3])
def test_black_footage_is_refused(siamedge, tmp_path, noise):
    frames = np.random.default_rng(0).integers(0, noise + 1, (12, 120, 160, 3), np.uint8)
    assert "blank" in siamedge.fails("calibrate", frame_folder(tmp_path / "black", frames), "--out", "int8")
    assert not (tmp_path / "int8").exists()


def test_ranges_that_spoil_tracking_are_refused(tmp_path):
    document = json.loads(BUNDLED_RANGES.read_bytes())
    peaks = document["search"]["peaks"]
    document["search"]["peaks"] = {name: [value / 100 for value in own] for name, own in peaks.items()}
    (tmp_path / "ranges.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=r"clearly worse.*FP16"):
        calibrate(load_model(), [tmp_path / "ranges.json"], tmp_path / "int8")
    assert not (tmp_path / "int8").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"identity": "0"}, "other weights"), ({"format": 99}, "format 99"), ({"search": {}}, "damaged")],
)
def test_foreign_or_damaged_ranges_are_refused(siamedge, tmp_path, change, cause):
    (tmp_path / "ranges.json").write_text(json.dumps(json.loads(BUNDLED_RANGES.read_bytes()) | change))
    assert cause in siamedge.fails("calibrate", "ranges.json", "--out", "int8")


def test_missing_footage_and_an_int8_source_are_named(siamedge, bundled_int8, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "nowhere.mp4" in siamedge.fails("calibrate", "nowhere.mp4", "--out", "int8")
    assert "no videos or images" in siamedge.fails("calibrate", "empty", "--out", "int8")
    assert "already INT8" in siamedge.fails(
        "calibrate", "--model", bundled_int8.model.folder, "--out", "int8"
    )


def test_a_float_model_is_never_replaced(siamedge, tmp_path):
    mine = shutil.copytree(load_model().folder, tmp_path / "mine")
    assert "model.json exists" in siamedge.fails("calibrate", "--out", mine)
    assert "is an input" in siamedge.fails("calibrate", "--model", mine, "--out", mine, "--overwrite")
    assert load_model(mine).digests == load_model().digests


def test_a_clip_that_fades_in_is_still_checked():
    frames = list(islice(read_frames(DEMO_CLIP), 3))
    clip = Clip(lambda: iter([np.zeros_like(frames[0]), *frames]), 4)
    _, (shown, targets) = _trials(open_backend(load_model()), [clip], _Effort(1, 1, 9))
    assert len(list(shown)) == 3 and len(targets) == 2


def test_engines_are_cached_by_graph_and_take_the_models_settings(bundled_int8, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = load_model()
    shutil.copytree(model.folder, engine_cache_folder(model))
    edited = replace(model, spec=replace(model.spec, settings={**model.spec.settings, "lost_threshold": 0.5}))
    assert _engines(edited).spec.settings["lost_threshold"] == 0.5
    assert _engines(bundled_int8.model) is None


def test_the_bundled_weights_terms_go_with_their_int8_model(bundled_int8):
    assert b"non-commercial" in bundled_int8.model.read("LICENSE-WEIGHTS")
