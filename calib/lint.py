"""Refuse Q/DQ that TensorRT rejects, or accepts and then runs wrongly or in float."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto

from .graph import attribute, constants, producers, readers


def check_qdq(model: onnx.ModelProto) -> None:
    """Raise ValueError, naming the first node at fault, unless `model` is a sound INT8 graph."""
    if fault := next(_faults(model.graph), None):
        raise ValueError(f"the INT8 graph is not fit for TensorRT: {fault}")


def _faults(graph: onnx.GraphProto) -> Iterator[str]:
    values, made_by, read_by = constants(graph), producers(graph), readers(graph)
    dequantized = {name for name, node in made_by.items() if node.op_type == "DequantizeLinear"}
    if not any(node.op_type == "Conv" and dequantized.intersection(node.input) for node in graph.node):
        yield "no convolution is quantized"
    for value in graph.input:
        is_bytes = value.type.tensor_type.elem_type == TensorProto.UINT8
        if is_bytes and any(node.op_type not in ("Cast", "Shape") for node in read_by[value.name]):
            yield f"the uint8 input {value.name} must feed a Cast directly"
    for node in graph.node:
        fault = None
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            fault = _scale_fault(node, values, made_by)
        elif node.op_type == "Conv":
            features, weights, bias = (name in dequantized for name in [*node.input, ""][:3])
            if bias:
                fault = "has a quantized bias"
            elif features != weights:
                fault = f"has quantized {'features' if features else 'weights'} only, so it runs in float"
        if fault:
            yield f"{node.name or node.output[0]} {fault}"


def _scale_fault(
    node: onnx.NodeProto, values: dict[str, np.ndarray], made_by: dict[str, onnx.NodeProto]
) -> str | None:
    source, scale_name, zero_name = [*node.input, ""][:3]
    scale, zero = values.get(scale_name), values.get(zero_name)
    if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
        return "needs constant, finite, positive scales"
    if zero is None or zero.dtype != np.int8 or zero.any():
        return "needs an INT8 zero point of 0"
    if node.op_type == "DequantizeLinear" and source not in values:
        quantizer = made_by.get(source)
        if quantizer is None or quantizer.op_type != "QuantizeLinear":
            return "does not follow a QuantizeLinear"
        if not np.array_equal(values[quantizer.input[1]], scale):
            return "has other scales than its QuantizeLinear"
        source = quantizer.input[0]
    if source not in values:
        return "scales activations per channel, not per tensor" if scale.size > 1 else None
    if attribute(node, "axis", 1) != 0 or scale.shape != values[source].shape[:1]:
        return "must scale weights per channel, on axis 0"
    return None
