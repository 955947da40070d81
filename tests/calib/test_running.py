import numpy as np
import pytest

from siamedge.calib import running
from tests.gpu_support.graphs import load_graph, with_qdq

pytest_plugins = ["tests.gpu_support.fixtures"]


@pytest.mark.parametrize("branch", running.BRANCHES)
def test_openvino_sees_the_tensors_that_onnx_runtime_sees(probe_model, monkeypatch, branch):
    pytest.importorskip("siamedge.runtime.backends.openvino")
    graph = with_qdq(load_graph(probe_model, branch))
    samples, random = running.sample_tensors(graph), np.random.default_rng(0)
    inputs = {value.name: samples[value.name] for value in graph.graph.input}
    feed = {name: random.integers(0, 256, zeros.shape).astype(zeros.dtype) for name, zeros in inputs.items()}
    shapes, names = running.feature_shapes(graph), ["planes/dq", graph.graph.output[0].name]
    expected = running.open_graph(graph, names)(feed)

    monkeypatch.setattr(running, "onnxruntime_aborts", lambda: True)
    assert running.feature_shapes(graph) == shapes
    for found, wanted in zip(running.open_graph(graph, names)(feed), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
