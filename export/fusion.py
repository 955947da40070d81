"""Rewrites of a graph that spare a GPU some kernels, and change its results only by rounding."""

import numpy as np
import onnx

from siamedge.calib.graph import Layer, Rewrite, attribute, constants, layers, producers, readers
from siamedge.calib.running import feature_shapes


def fuse(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of `model` that TensorRT builds into fewer kernels."""
    return _fuse_pointwise(_shift_after_joining(model))


def _shift_after_joining(model: onnx.ModelProto) -> onnx.ModelProto:
    """Turn concat(a, b + shift) into concat(a, b) + padded shift.

    That is one kernel too, and `a` keeps a buffer of its own, so that its other readers need no copy of it.
    """
    graph, rewrite = model.graph, Rewrite(model)
    made_by, read_by, values = producers(graph), readers(graph), constants(graph)
    moved = {
        node.input[1]: addition.input
        for node in filter(_joins_channels, graph.node)
        if (addition := made_by.get(node.input[1])) and addition.op_type == "Add"
        if addition.input[1] in values and len(read_by[node.input[1]]) == 1
    }
    shapes = feature_shapes(model) if moved else {}
    for node in graph.node:
        name = node.output[0]
        if _joins_channels(node) and node.input[1] in moved:
            first, (second, shift) = node.input[0], moved[node.input[1]]
            padded = np.pad(values[shift], [(0, 0), (shapes[first][1], 0), (0, 0), (0, 0)])
            joined = rewrite.add("Concat", [first, second], f"{name}/unshifted", axis=1)
            rewrite.add("Add", [joined, rewrite.constant(f"{name}/shift", padded)], name)
        elif name not in moved:
            rewrite.keep(node)
    return rewrite.finish()


def _fuse_pointwise(model: onnx.ModelProto) -> onnx.ModelProto:
    """Let a 1x1 convolution absorb what feeds it alone, where it can.

    Two in a row, with no activation between them, become one if that is no more arithmetic. One that reads a
    concatenation becomes a sum of one for each part, since TensorRT fuses a sum but copies each part.
    """
    graph, rewrite = model.graph, Rewrite(model)
    made_by, read_by, outputs = producers(graph), readers(graph), {value.name for value in graph.output}
    pointwise = {name: layer for name, layer in layers(graph).items() if _is_pointwise(layer, made_by[name])}
    absorbed = {
        layer.source
        for layer in pointwise.values()
        if layer.source in made_by
        and layer.source not in outputs
        and len(read_by[layer.source]) == 1
        and (_joins_channels(made_by[layer.source]) or _is_worth_merging(pointwise.get(layer.source), layer))
    }
    absorbed -= {name for name, layer in pointwise.items() if layer.source in absorbed}  # pairs, not chains
    for node in graph.node:
        if node.output[0] in absorbed:
            continue
        layer = pointwise.get(node.output[0])
        if layer is None or layer.source not in absorbed:
            rewrite.keep(node)
        elif layer.source in pointwise:
            _write(rewrite, _merged(pointwise[layer.source], layer))
        else:
            first, second = made_by[layer.source].input
            _write_as_sum(rewrite, layer, first, second, feature_shapes(model)[first][1])
    return rewrite.finish()


def _is_pointwise(layer: Layer, node: onnx.NodeProto) -> bool:
    is_plain = not any(attribute(node, "pads", ())) and set(attribute(node, "strides", ())) <= {1}
    return is_plain and layer.groups == 1 and layer.weights.shape[2:] == (1, 1)


def _joins_channels(node: onnx.NodeProto) -> bool:
    return node.op_type == "Concat" and attribute(node, "axis") == 1 and len(node.input) == 2


def _is_worth_merging(first: Layer | None, second: Layer) -> bool:
    if first is None:
        return False
    return len(second.weights) * first.weights.shape[1] <= first.weights.size + second.weights.size


def _merged(first: Layer, second: Layer) -> Layer:
    mixing = second.weights[:, :, 0, 0].astype(np.float64)
    weights = np.tensordot(mixing, first.weights, 1)
    return second._replace(source=first.source, weights=weights, bias=mixing @ first.bias + second.bias)


def _write_as_sum(rewrite: Rewrite, layer: Layer, first: str, second: str, first_channels: int) -> None:
    leading, trailing = np.split(layer.weights, [first_channels], axis=1)
    parts = [
        Layer(f"{layer.name}/first", first, leading, np.zeros_like(layer.bias), 1),
        Layer(f"{layer.name}/second", second, trailing, layer.bias, 1),
    ]
    rewrite.add("Add", [_write(rewrite, part) for part in parts], layer.name)


def _write(rewrite: Rewrite, layer: Layer) -> str:
    weights = rewrite.constant(f"{layer.name}/weights", layer.weights.astype(np.float32))
    bias = rewrite.constant(f"{layer.name}/bias", layer.bias.astype(np.float32))
    return rewrite.add("Conv", [layer.source, weights, bias], layer.name, kernel_shape=[1, 1])
