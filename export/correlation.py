"""The depthwise correlation, in each form that a runtime needs. All of them compute

    out[n, c, y, x] = sum over i, j of padded_features[n, c, y + i, x + j] * kernels[n, c, i, j]

plugin    one `DepthwiseXCorr` node, for TensorRT with our kernel
conv      a grouped convolution; its group count is static, so batch 1 only
native    slices, products and sums: standard operators for any batch
portable  an `If` on the batch size between the two above, which a runtime folds once the size is fixed
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from siamedge.calib.graph import reads
from siamedge.runtime.cuda.correlation import Geometry

Form = Literal["portable", "plugin", "native", "conv"]

OPERATOR = "DepthwiseXCorr"
DOMAIN = "siamedge"


class Correlation(NamedTuple):
    features: str  # tensor names
    kernels: str
    output: str
    geometry: Geometry


def read_correlation(node: onnx.NodeProto) -> Correlation | None:
    """What a node in the plugin or the portable form computes; None for any other node."""
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == OPERATOR:
        features, kernels = node.input
    elif node.op_type == "If" and node.doc_string.startswith(OPERATOR):
        # Names are read from the branch, since tools that rewire a graph do not update a doc string.
        inputs = {inner.op_type: inner.input for inner in values["then_branch"].node}
        features, kernels = inputs["Conv"][0], inputs["Reshape"][0]
        values = json.loads(node.doc_string.removeprefix(OPERATOR))
    else:
        return None
    return Correlation(
        features, kernels, node.output[0], Geometry(*(values[name] for name in Geometry._fields))
    )


def with_correlation(model: onnx.ModelProto, form: Form) -> onnx.ModelProto:
    """A copy of `model` whose plugin and portable correlations are all in `form`."""
    if form not in _WRITERS:
        raise ValueError(f"the correlation's form must be one of {', '.join(_WRITERS)}; received {form!r}")
    nodes = []
    for node in model.graph.node:
        correlation = read_correlation(node)
        if correlation is None:
            nodes.append(node)
        else:
            nodes += _WRITERS[form](correlation, model.graph.input[0].name)
    nodes = _needed(nodes, {output.name for output in model.graph.output})

    result = onnx.ModelProto()
    result.CopyFrom(model)
    del result.graph.node[:], result.graph.value_info[:], result.opset_import[:]
    result.graph.node.extend(nodes)
    produced = {name for node in nodes for name in node.output}
    result.graph.value_info.extend(value for value in model.graph.value_info if value.name in produced)
    result.opset_import.extend(opset for opset in model.opset_import if opset.domain != DOMAIN)
    if any(node.domain == DOMAIN for node in nodes):
        result.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return result


class _Nodes(list[onnx.NodeProto]):
    """A run of nodes that ends in the tensor `output`, from which the others take their names."""

    def __init__(self, output: str) -> None:
        self.output = output

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.output}/{operator}_{len(self)}"
        self.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def integers(self, *values: int) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def finished(self) -> list[onnx.NodeProto]:
        self[-1].output[0] = self.output
        return self


def _plugin(correlation: Correlation, _: str) -> list[onnx.NodeProto]:
    nodes = _Nodes(correlation.output)
    # Before 10.10, TensorRT finds a plugin by these two attributes and ignores the domain.
    lookup = {"domain": DOMAIN, "plugin_version": "1", "plugin_namespace": DOMAIN}
    nodes.add(OPERATOR, correlation.features, correlation.kernels, **lookup, **correlation.geometry._asdict())
    return nodes.finished()


def _conv(correlation: Correlation, _: str) -> list[onnx.NodeProto]:
    nodes, sizes = _Nodes(correlation.output), correlation.geometry
    pad, channels, side = sizes.pad, sizes.channels, sizes.kernel_size
    weights = nodes.add("Reshape", correlation.kernels, nodes.integers(channels, 1, side, side))
    pads = [pad] * 4
    nodes.add("Conv", correlation.features, weights, group=channels, kernel_shape=[side, side], pads=pads)
    return nodes.finished()


def _native(correlation: Correlation, _: str) -> list[onnx.NodeProto]:
    nodes, sizes = _Nodes(correlation.output), correlation.geometry
    pad, side = sizes.pad, sizes.kernel_size
    padded = correlation.features
    if pad:
        padded = nodes.add("Pad", padded, nodes.integers(0, 0, pad, pad, 0, 0, pad, pad))
    down, across = nodes.integers(2), nodes.integers(3)
    starts = [nodes.integers(offset) for offset in range(side + 1)]
    ends = [nodes.integers(offset + sizes.output_size) for offset in range(side)]
    total = None
    for i in range(side):
        rows = nodes.add("Slice", padded, starts[i], ends[i], down)
        taps = nodes.add("Slice", correlation.kernels, starts[i], starts[i + 1], down)
        for j in range(side):
            shifted = nodes.add("Slice", rows, starts[j], ends[j], across)
            term = nodes.add("Mul", shifted, nodes.add("Slice", taps, starts[j], starts[j + 1], across))
            total = term if total is None else nodes.add("Add", total, term)
    return nodes.finished()


def _portable(correlation: Correlation, batched_input: str) -> list[onnx.NodeProto]:
    def branch(form: str) -> onnx.GraphProto:
        output = f"{correlation.output}/{form}"
        nodes = _WRITERS[form](correlation._replace(output=output), batched_input)
        return helper.make_graph(nodes, output, [], [helper.make_empty_tensor_value_info(output)])

    nodes = _Nodes(correlation.output)
    batch = nodes.add("Gather", nodes.add("Shape", batched_input), nodes.integers(0))
    single = nodes.add("Equal", batch, nodes.integers(1))
    description = OPERATOR + json.dumps(correlation.geometry._asdict())
    nodes.add("If", single, then_branch=branch("conv"), else_branch=branch("native"), doc_string=description)
    return nodes.finished()


_WRITERS: dict[str, Callable[[Correlation, str], list[onnx.NodeProto]]] = {
    "portable": _portable,
    "plugin": _plugin,
    "native": _native,
    "conv": _conv,
}


def _needed(nodes: Sequence[onnx.NodeProto], wanted: set[str]) -> list[onnx.NodeProto]:
    """Drop what no output depends on, such as the condition of an `If` that has been replaced."""
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            kept.append(node)
            wanted = wanted.difference(node.output).union(reads(node))
    return kept[::-1]
