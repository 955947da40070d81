"""Look-ups in an ONNX graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


def constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and (tensor := attribute(node, "value")) is not None:
            values[node.output[0]] = numpy_helper.to_array(tensor)
        elif node.op_type == "Identity" and node.input[0] in values:  # how torch shares equal weights
            values[node.output[0]] = values[node.input[0]]
    return values


def producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and those of its branches."""
    yield from node.input
    for branch in node.attribute:
        for inner in branch.g.node:
            yield from reads(inner)


def readers(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    read_by = defaultdict(list)
    for node in graph.node:
        for name in set(reads(node)):
            read_by[name].append(node)
    return read_by
