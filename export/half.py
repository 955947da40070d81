"""Turn a float32 graph into a float16 one with the same inputs and outputs."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
_FIRST_OPSET_WITH_HALF_SCALES = 19


def to_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of `model` whose weights and arithmetic are float16. Raises ValueError if a weight overflows."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    scales = {node.input[1] for node in model.graph.node if node.op_type in QUANTIZERS}
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    if scales and opset < _FIRST_OPSET_WITH_HALF_SCALES:
        result = version_converter.convert_version(result, _FIRST_OPSET_WITH_HALF_SCALES)
        result.ir_version = max(model.ir_version, helper.find_min_ir_version_for(result.opset_import, True))

    graphs = list(_graphs(result.graph))
    for graph in graphs:
        del graph.value_info[:]
        for tensor in graph.initializer:
            _narrow(tensor, tensor.name, scales)
        for node in graph.node:
            for attribute in node.attribute:
                _narrow(attribute.t, node.output[0], scales)
                if node.op_type == "Cast" and attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                    attribute.i = TensorProto.FLOAT16
    for branch in graphs[1:]:
        for output in filter(_is_float, branch.output):
            output.type.tensor_type.elem_type = TensorProto.FLOAT16
    _cast_at_the_edges(result.graph)
    return result


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _is_float(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type == TensorProto.FLOAT


def _narrow(tensor: TensorProto, name: str, scales: set[str]) -> None:
    if tensor.data_type != TensorProto.FLOAT:
        return
    values, limits = numpy_helper.to_array(tensor), np.finfo(np.float16)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    if largest > limits.max:
        raise ValueError(f"{name} holds {largest:g}, which does not fit in FP16; build with --precision fp32")
    if name in scales:
        values = np.maximum(values, limits.smallest_subnormal)  # a scale of zero is refused
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values, np.float16), tensor.name))


def _cast_at_the_edges(graph: onnx.GraphProto) -> None:
    inputs = {value.name: f"{value.name}/half" for value in filter(_is_float, graph.input)}
    outputs = {value.name: f"{value.name}/half" for value in filter(_is_float, graph.output)}
    renamed = inputs | outputs
    for node in (node for inner in _graphs(graph) for node in inner.node):
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for name, half in inputs.items():
        graph.node.insert(
            0, helper.make_node("Cast", [name], [half], f"{name}/to_half", to=TensorProto.FLOAT16)
        )
    for name, half in outputs.items():
        graph.node.append(helper.make_node("Cast", [half], [name], f"{name}/to_float", to=TensorProto.FLOAT))
