"""SiamFC and SiamRPN++, narrowed for speed, through each stage of the toolkit."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch

from siamedge import MultiTracker, Tracker, TrackerConfig
from siamedge.cli import main
from siamedge.export.correlation import read_correlation
from siamedge.export.graphs import export_model
from siamedge.models.families import build_network
from siamedge.runtime.model import load_model
from siamedge.training.data.sources import Source
from siamedge.training.loop import train
from siamedge.training.recipe import read_recipe
from tests.siamedge.models.learning import losses_before_and_after

NETWORKS = {
    "siamfc": ("siamfc", {"width": 1 / 12}),
    "alexnet": ("siamrpn", {"width": 1 / 16, "backbone": "alexnet"}),
    "resnet50": ("siamrpn", {"width": 1 / 16, "backbone": "resnet50", "necks": [128, 256, 512]}),
    "mobilenetv2": ("siamrpn", {"width": 1 / 8, "backbone": "mobilenetv2"}),
}
BOXES = [(60 + 6 * step, 70 + 3 * step, 48, 48) for step in range(8)]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def frames():
    """A patch of colored blocks that crosses faint noise."""
    random = np.random.default_rng(0)
    patch = random.integers(0, 256, (4, 4, 3), np.uint8).repeat(12, 0).repeat(12, 1)
    frames = random.integers(100, 120, (len(BOXES), 200, 240, 3), np.uint8)
    for frame, (x, y, w, h) in zip(frames, BOXES, strict=True):
        frame[y : y + h, x : x + w] = patch
    return frames


@pytest.fixture(scope="module")
def sequence(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(folder / f"{number:08}.jpg"), frame)
    np.savetxt(folder / "groundtruth.txt", BOXES, "%d", ",")
    return folder


@pytest.fixture(scope="module", params=NETWORKS)
def exported(request, frames, tmp_path_factory):
    """A random network whose batch norms have seen the clip, and its model."""
    torch.manual_seed(0)
    network = build_network(*NETWORKS[request.param])
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network(*crops(frames))
    return network.eval(), export_model(network, tmp_path_factory.mktemp("model"))


def crops(frames):
    return [
        torch.from_numpy(np.stack([cv2.resize(f, (size, size)) for f in frames[::4]])) for size in (127, 255)
    ]


def follow(tracker, frames, box):
    tracker.init(frames[0], box)
    return [tracker.update(frame)[1] for frame in frames[1:]]


def test_the_graphs_give_the_networks_maps_for_a_batch(exported, frames):
    onnxruntime = pytest.importorskip("onnxruntime")
    network, model = exported
    templates, images = crops(frames)
    embed, search = (
        onnxruntime.InferenceSession(model.read(f"{name}.onnx")) for name in ("template", "search")
    )
    (kernels,) = embed.run(None, {"image": templates.numpy()})
    (maps,) = search.run(None, {"image": images.numpy(), "kernels": kernels})
    np.testing.assert_allclose(maps, network(templates, images).detach(), atol=2e-3)
    correlations = filter(
        None, map(read_correlation, onnx.load_from_string(model.read("search.onnx")).graph.node)
    )
    assert sum(each.geometry.channels for each in correlations) == model.spec.kernel_shape[0]


def test_targets_far_apart_do_not_disturb_each_other(exported, frames):
    _, model = exported
    config = TrackerConfig(lost_threshold=0)  # a random network's scores mean nothing
    boxes, many = [BOXES[0], (200, 150, 30, 50)], MultiTracker(model.folder, "onnxruntime", config=config)
    ids = [many.add(frames[0], box) for box in boxes]
    together = many.update(frames[1])
    alone = Tracker(model.folder, "onnxruntime", config=config)
    for target_id, box in zip(ids, boxes, strict=True):
        assert [together[target_id][1]] == follow(alone, frames[:2], box)


# MobileNetV2 takes longer to build than the others together, and has the same heads as ResNet-50.
@pytest.mark.parametrize("exported", ["siamfc", "alexnet", "resnet50"], indirect=True)
def test_tensorrt_rtx_builds_its_engines(exported, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    network, model = exported
    out = str(tmp_path / "engines")
    assert main(["build", "--model", str(model.folder), "--target", "sm_86", "--out", out]) == 0
    engines = load_model(out)
    assert engines.spec.family == network.family
    assert b"DepthwiseXCorr" in engines.read("search.engine")


def share_of_jump(model, frames, jump):
    """How far the box follows a jump of the whole picture in one step: 1 is all the way, and 0 not at all.

    Each step starts on the truth, so that no error feeds the next.
    """
    shares = []
    with Tracker(model, "onnxruntime", config=TrackerConfig(lost_threshold=0)) as tracker:
        for frame, box in zip(frames, BOXES, strict=True):
            pair = [follow(tracker, [frame, np.roll(frame, sign * jump, (1, 0))], box)[0] for sign in (1, -1)]
            x, y, w, h = np.subtract(*pair)  # a bias of the box cancels
            shares.append(np.dot((x + w / 2, y + h / 2), jump) / (2 * jump @ jump))
    return np.median(shares)


@pytest.mark.parametrize("name", ["siamfc", "alexnet"])
def test_it_learns_the_clip_and_follows_it_in_int8(name, sequence, frames, tmp_path, monkeypatch):
    family, options = NETWORKS[name]
    recipe = read_recipe(family)
    recipe = replace(
        recipe,
        sources=[Source("video", str(sequence))],
        network=options,
        start="random",
        pairs=240,
        batch=4,
        validations=1,
        schedule=replace(
            recipe.schedule, optimizer="adamw", lr=1e-2, backbone_share=1, final_share=0.3, frozen=[]
        ),
    )
    train(recipe, tmp_path, workers=0)
    before, after = losses_before_and_after(recipe, tmp_path / "best.safetensors")
    assert after < 0.7 * before

    # Calibration also proves itself on the bundled clip, which a network that knows one patch cannot follow.
    monkeypatch.setattr("siamedge.calib.quantize.DEMO_CLIP", sequence)
    monkeypatch.setattr("siamedge.calib.quantize.DEMO_BOX", BOXES[0])
    # Its verdict on seven frames of so rough a network turns on which anchor wins. The steps below do not.
    monkeypatch.setattr("siamedge.calib.agreement.Agreement.fault", None)
    model, int8 = str(tmp_path / "model"), str(tmp_path / "int8")
    assert main(["export", str(tmp_path / "best.safetensors"), "--out", model]) == 0
    assert main(["calibrate", str(sequence), "--model", model, "--out", int8]) == 0
    assert load_model(int8).spec.precision == "int8"
    for jump in np.array([(16, 0), (0, 16)]):
        exact, quantized = (share_of_jump(folder, frames, jump) for folder in (model, int8))
        assert 0.2 < exact < 1.5 and quantized == pytest.approx(exact, abs=0.2)
