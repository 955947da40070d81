import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from siamedge.export.half import to_half
from siamedge.runtime.model import load_model
from tests.gpu_support.graphs import load_graph, run_graph, with_qdq

pytest_plugins = ["tests.gpu_support.fixtures"]


def test_the_bundled_graph_keeps_its_interface_and_nearly_its_results():
    model, rng = load_model(), np.random.default_rng(0)
    graph = load_graph(model, "search")
    half = to_half(graph)
    onnx.checker.check_model(half, full_check=True)
    assert graph == load_graph(model, "search")
    assert (half.graph.input, half.graph.output) == (graph.graph.input, graph.graph.output)
    assert TensorProto.FLOAT not in {tensor.data_type for tensor in half.graph.initializer}

    image = rng.integers(0, 256, (2, model.spec.search_size, model.spec.search_size, 3), np.uint8)
    side = model.spec.template_size
    kernels = run_graph(load_graph(model, "template"), image=image[:, :side, :side])
    expected, found = (run_graph(each, image=image, kernels=kernels) for each in (graph, half))
    assert 0 < np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_scales_become_half_in_an_opset_that_allows_it_and_stay_positive(probe_model):
    graph = with_qdq(load_graph(probe_model, "search"))
    scale = next(tensor for tensor in graph.graph.initializer if tensor.name == "weights/scale")
    scale.CopyFrom(numpy_helper.from_array(np.full(8, 1e-9, np.float32), scale.name))
    half = to_half(graph)
    onnx.checker.check_model(half, full_check=True)
    values = next(numpy_helper.to_array(each) for each in half.graph.initializer if each.name == scale.name)
    assert values.dtype == np.float16 and values.min() > 0
    assert half.ir_version <= 10


def test_a_weight_too_large_for_half_is_named(probe_model):
    graph = load_graph(probe_model, "template")
    graph.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.array([-7e4], np.float32), "weights"))
    with pytest.raises(ValueError, match="weights holds 70000"):
        to_half(graph)
