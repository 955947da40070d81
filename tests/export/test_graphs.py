import json
from itertools import islice

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from siamedge.cli import main
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.export.graphs import export_model
from siamedge.models.checkpoint import BUNDLED_CHECKPOINT, describe, load_checkpoint
from siamedge.runtime.crop import crop
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.model import load_model
from siamedge.runtime.video import read_frames

GRAPHS = ("template.onnx", "search.onnx")


@pytest.fixture(scope="module")
def network():
    return load_checkpoint()


@pytest.fixture(scope="module")
def exported(network, tmp_path_factory):
    return export_model(network, tmp_path_factory.mktemp("exported"))


@pytest.fixture(scope="module")
def crops(network):
    """Templates and search crops of three different things."""
    first, *_, later = map(describe_frame, islice(read_frames(DEMO_CLIP), 3))
    places = [
        (x + w / 2, y + h / 2, w, h) for x, y, w, h in (DEMO_BOX, (420, 100, 30, 190), (640, 40, 90, 60))
    ]
    templates = [crop(first, network.crop_spec.template_window(*place), 64) for place in places]
    return np.array(templates), np.array(
        [crop(later, network.crop_spec.search_window(*p), 112) for p in places]
    )


@pytest.mark.parametrize("batch", [[0], [1], [0, 1, 2]])
@pytest.mark.parametrize("which", ["exported", "bundled"])
def test_graphs_match_the_shipped_checkpoint(network, exported, crops, batch, which):
    model = exported if which == "exported" else load_model()
    template, search = (
        onnxruntime.InferenceSession(model.read(name), providers=["CPUExecutionProvider"]) for name in GRAPHS
    )
    templates, images = (array[batch] for array in crops)
    (kernels,) = template.run(None, {"image": templates})
    (maps,) = search.run(None, {"image": images, "kernels": kernels})
    with torch.no_grad():
        np.testing.assert_allclose(kernels, network.embed(torch.from_numpy(templates)), atol=1e-4, rtol=0)
        expected = network.search(torch.from_numpy(images), network.embed(torch.from_numpy(templates)))
    np.testing.assert_allclose(maps, expected, atol=1e-4, rtol=0)
    assert model.spec == describe(network)


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_are_portable_and_describe_themselves(exported, name):
    model = onnx.load_from_string(exported.read(name))
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [
        ("", 17)
    ] and model.ir_version <= 10
    assert "BatchNormalization" not in {node.op_type for node in model.graph.node}
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
    readers = {node.op_type for node in model.graph.node if "image" in node.input}
    assert readers - {"Shape"} == {"Cast"}  # TensorRT takes uint8 only into a Cast
    assert json.loads(model.metadata_props[0].value)["identity"] == exported.spec.identity


def test_exporting_leaves_the_network_unchanged(tmp_path):
    network = load_checkpoint().train()
    export_model(network, tmp_path)
    assert all(module.training for module in network.modules())
    torch.testing.assert_close(network.state_dict(), load_checkpoint().state_dict(), rtol=0, atol=0)


def test_a_damaged_checkpoint_gets_one_line(tmp_path, capsys):
    (tmp_path / "cut.safetensors").write_bytes(BUNDLED_CHECKPOINT.read_bytes()[:50_000])
    assert main(["export", str(tmp_path / "cut.safetensors"), "--out", str(tmp_path / "model")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cut.safetensors" in line and not (tmp_path / "model").exists()
