from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from siamedge.benchmarks.speed.variants import Variants
from siamedge.export.nanotrack import wrap_nanotrack
from siamedge.runtime.backends import open_backend
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.model import load_model
from tests.gpu_support.graphs import load_graph, run_graph

pytest_plugins = ["tests.gpu_support.fixtures"]
RNG = np.random.default_rng(0)


def save_graph(path, nodes, inputs, outputs, **constants):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in values.items()]
        for values in (inputs, outputs)
    )
    weights = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)]), path)
    return path


@pytest.fixture
def published(tmp_path):
    """Stand-ins with the published graphs' shapes, their clashing names and their batch fixed at one."""
    backbone = save_graph(
        tmp_path / "nanotrack_backbone_sim.onnx",
        [helper.make_node("Conv", ["input", "weights"], ["output"], strides=[16, 16])],
        {"input": [1, 3, 255, 255]},
        {"output": [1, 48, 16, 16]},
        weights=RNG.normal(0, 1e-3, (48, 3, 3, 3)).astype(np.float32),
    )
    head = save_graph(
        tmp_path / "nanotrack_head_sim.onnx",
        [
            helper.make_node("GlobalAveragePool", ["input1"], ["pooled"]),
            helper.make_node("Reshape", ["pooled", "shape"], ["gains"]),
            helper.make_node("Mul", ["input2", "gains"], ["matched"]),
            helper.make_node("Conv", ["matched", "weights"], ["output1"]),
            helper.make_node("Conv", ["matched", "box_weights"], ["output2"]),
        ],
        {"input1": [1, 48, 8, 8], "input2": [1, 48, 16, 16]},
        {"output1": [1, 2, 16, 16], "output2": [1, 4, 16, 16]},
        shape=np.array([1, 48, 1, 1]),
        weights=RNG.normal(size=(2, 48, 1, 1)).astype(np.float32),
        box_weights=RNG.normal(size=(4, 48, 1, 1)).astype(np.float32),
    )
    return backbone, head


def test_a_batch_gives_what_the_published_graphs_give_one_by_one(published, tmp_path):
    model = wrap_nanotrack(*published, tmp_path / "model")
    images = RNG.integers(0, 256, (2, 255, 255, 3), np.uint8)
    kernels = run_graph(load_graph(model, "template"), image=images[:, :127, :127])
    maps = run_graph(load_graph(model, "search"), image=images, kernels=kernels)
    assert (kernels.shape[1:], maps.shape[1:]) == (model.spec.kernel_shape, model.spec.map_shape)
    backbone, head = map(onnx.load, published)
    features = run_graph(backbone, input=images[1:].transpose(0, 3, 1, 2).astype(np.float32))
    np.testing.assert_allclose(maps[1:, :2], run_graph(head, input1=kernels[1:], input2=features), atol=1e-4)


def test_the_benchmark_gets_engines_that_run(any_gpu, published, tmp_path):
    pytest.importorskip("tensorrt")
    (tmp_path / "scratch").mkdir()
    variants = Variants(tmp_path / "scratch", "tensorrt")
    engines = variants.nanotrack_engines(tmp_path)
    assert not variants.skipped
    frame, maps = describe_frame(RNG.integers(0, 256, (255, 255, 3), np.uint8)), []
    for name in ("tensorrt", "onnxruntime"):
        with closing(open_backend(load_model(engines.folder), name)) as backend:
            maps.append(backend.search(frame, [frame.whole], [backend.embed(frame, frame.whole)])[0][0])
    np.testing.assert_allclose(*maps, atol=0.02 * np.abs(maps[1]).max())
