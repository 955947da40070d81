import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from siamedge.export.correlation import DOMAIN, OPERATOR, with_correlation
from tests.gpu_support.graphs import correlate, load_graph, run_graph

pytest_plugins = ["tests.gpu_support.fixtures"]


def one_correlation(pad, side, size):
    sizes = {"pad": pad, "channels": 3, "kernel_size": side, "feature_size": size}
    node = helper.make_node(OPERATOR, ["x", "k"], ["y"], domain=DOMAIN, **sizes)
    x, k, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 3, None, None]) for name in "xky"
    )
    graph = helper.make_graph([node], "correlation", [x, k], [y])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize(("form", "batch"), [("portable", 1), ("portable", 3), ("native", 3), ("conv", 1)])
@pytest.mark.parametrize(("pad", "side", "size"), [(2, 5, 16), (0, 6, 22), (0, 4, 4), (1, 1, 3)])
def test_every_form_computes_the_definition(form, batch, pad, side, size):
    rng = np.random.default_rng(side)
    x, k = (rng.normal(size=(batch, 3, length, length)).astype(np.float32) for length in (size, side))
    graph = with_correlation(one_correlation(pad, side, size), form)
    onnx.checker.check_model(graph, full_check=True)
    np.testing.assert_allclose(run_graph(graph, x=x, k=k), correlate(x, k, pad), atol=1e-4)


def test_the_stored_form_survives_a_round_trip(probe_model):
    stored = load_graph(probe_model, "search")
    plugin = with_correlation(stored, "plugin")
    operators = [node.op_type for node in plugin.graph.node]
    assert operators == ["Cast", "Transpose", "Conv", OPERATOR, "Tanh", OPERATOR]
    assert with_correlation(plugin, "portable") == with_correlation(stored, "portable") == stored


def test_an_unknown_form_is_refused():
    with pytest.raises(ValueError, match="received 'fft'"):
        with_correlation(one_correlation(0, 1, 1), "fft")
