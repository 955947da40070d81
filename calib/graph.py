"""Read an ONNX graph, and write a changed copy."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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


class Layer(NamedTuple):
    """A convolution with constant weights."""

    name: str  # of its output
    source: str
    weights: np.ndarray  # (outputs, inputs / groups, height, width)
    bias: np.ndarray
    groups: int

    def per_weight(self, values: np.ndarray) -> np.ndarray:
        """Values for each input channel, laid out to broadcast against the weights."""
        by_group = values.reshape(self.groups, -1, 1, 1)
        return by_group.repeat(len(self.weights) // self.groups, 0)


def layers(graph: onnx.GraphProto) -> dict[str, Layer]:
    values, found = constants(graph), {}
    for node in graph.node:
        if node.op_type == "Conv" and node.input[1] in values:
            (name,), weights = node.output, values[node.input[1]]
            bias = values[node.input[2]] if node.input[2:] else np.zeros(len(weights), np.float32)
            found[name] = Layer(name, node.input[0], weights, bias, attribute(node, "group", 1))
    return found


class Rewrite:
    """Builds a model like `original` from nodes that are appended in order."""

    def __init__(self, original: onnx.ModelProto) -> None:
        self._original = original
        self._nodes: list[onnx.NodeProto] = []
        self._tensors = {tensor.name: tensor for tensor in original.graph.initializer}

    def constant(self, name: str, values: np.ndarray) -> str:
        self._tensors[name] = numpy_helper.from_array(values, name)
        return name

    def add(self, operator: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def keep(self, node: onnx.NodeProto, inputs: Sequence[str] | None = None) -> onnx.NodeProto:
        kept = copy.deepcopy(node)
        if inputs is not None:
            kept.input[:] = inputs
        self._nodes.append(kept)
        return kept

    def finish(self) -> onnx.ModelProto:
        model = copy.deepcopy(self._original)
        del model.graph.node[:], model.graph.initializer[:]
        used = {name for node in self._nodes for name in reads(node)}
        model.graph.node.extend(n for n in self._nodes if n.op_type != "Constant" or n.output[0] in used)
        model.graph.initializer.extend(tensor for name, tensor in self._tensors.items() if name in used)
        return model
