"""Small ONNX graphs, and references to compare them with."""

import copy

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

from siamedge.runtime.libraries import import_onnxruntime


def correlate(features, kernels, pad):
    """The definition, in float64."""
    padded = np.pad(features.astype(float), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return np.einsum("ncyxij,ncij->ncyx", sliding_window_view(padded, kernels.shape[2:], (2, 3)), kernels)


def load_graph(model, branch):
    return onnx.load_from_string(model.read(f"{branch}.onnx"))


def run_graph(graph, **inputs):
    session = import_onnxruntime().InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)[0]


def has_half_weights(graph):
    return any(tensor.data_type == TensorProto.FLOAT16 for tensor in graph.graph.initializer)


def with_qdq(probe_graph):
    """One of the probe model's graphs, with its convolution in INT8."""
    model = copy.deepcopy(probe_graph)
    graph = model.graph
    position, convolution = next(item for item in enumerate(graph.node) if item[1].op_type == "Conv")
    for index, scale in enumerate((np.array(255 / 127, np.float32), np.full(8, 4e-5, np.float32))):
        name = convolution.input[index]
        grid = {f"{name}/scale": scale, f"{name}/zero": np.zeros(scale.shape, np.int8)}
        graph.initializer.extend(numpy_helper.from_array(values, key) for key, values in grid.items())
        convolution.input[index] = f"{name}/dq"
        graph.node.insert(
            position, helper.make_node("DequantizeLinear", [f"{name}/q", *grid], [f"{name}/dq"], axis=0)
        )
        graph.node.insert(position, helper.make_node("QuantizeLinear", [name, *grid], [f"{name}/q"], axis=0))
    return model
