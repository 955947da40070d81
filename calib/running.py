"""Run a graph on the CPU, and see inside it. Q/DQ is simulated in float, which is alike on every CPU.

ONNX Runtime runs it, or OpenVINO where that cannot be imported.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.libraries import import_onnxruntime, import_openvino, onnxruntime_aborts
from siamedge.runtime.model import Model, ModelSpec

BRANCHES = ("template", "search")

Feed = dict[str, np.ndarray]  # a graph's inputs, for a batch of one
Runner = Callable[[Feed], list[np.ndarray]]


def read_float_graphs(model: Model) -> dict[str, onnx.ModelProto]:
    if model.spec.precision == "int8":
        raise ValueError(f"{model.folder} is already INT8; start from the model that it was made from")
    return {branch: onnx.load_from_string(model.read(f"{branch}.onnx")) for branch in BRANCHES}


def open_graph(model: onnx.ModelProto, tensors: Sequence[str] = ()) -> Runner:
    """A function from a feed to the named tensors, or else to the outputs."""
    if tensors:
        model = copy.deepcopy(model)
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, tensors))
    return _on_openvino(model) if onnxruntime_aborts() else _on_onnxruntime(model)


def open_reference(model: Model) -> "RunnerBackend":
    """Open the CPU backend that engines are compared with."""
    graphs = {branch: onnx.load_from_string(model.read(f"{branch}.onnx")) for branch in BRANCHES}
    return RunnerBackend(model.spec, {branch: open_graph(graph) for branch, graph in graphs.items()})


def _on_onnxruntime(model: onnx.ModelProto) -> Runner:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_free_dimension_override_by_name("batch", 1)
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return partial(session.run, None)


def _on_openvino(model: onnx.ModelProto) -> Runner:
    core, serialized = import_openvino().Core(), model.SerializeToString()
    config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": False}

    @cache
    def compiled(*shapes: tuple[str, tuple[int, ...]]) -> Any:
        network = core.read_model(serialized)
        network.reshape(dict(shapes))
        return core.compile_model(network, "CPU", config)

    def run(feed: Feed) -> list[np.ndarray]:
        return list(compiled(*((name, array.shape) for name, array in feed.items()))(feed).to_tuple())

    return run


def sample_tensors(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Run the graph on a zero batch of one, and return every tensor by name."""
    feed = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [axis.dim_value or 1 for axis in tensor.shape.dim]
        feed[value.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    names = [name for node in model.graph.node if node.op_type != "Constant" for name in node.output]
    return feed | dict(zip(names, open_graph(model, names)(feed), strict=True))


def feature_shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    """The shape of each tensor of four axes."""
    return {name: tensor.shape for name, tensor in sample_tensors(model).items() if tensor.ndim == 4}


class RunnerBackend(HostBackend):
    """A backend over graphs in memory, which need no model folder."""

    name = "onnxruntime"

    def __init__(self, spec: ModelSpec, runners: Mapping[str, Runner]) -> None:
        super().__init__(spec)
        self._runners = runners

    def run_template(self, image: np.ndarray) -> np.ndarray:
        return self._runners["template"]({"image": image})[0]

    def run_search(self, images: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        return self._runners["search"]({"image": images, "kernels": kernels})[0]
