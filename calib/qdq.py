"""Write explicit Q/DQ where TensorRT can fuse it: on the inputs and weights of convolutions, and on skips."""

from collections.abc import Collection

import numpy as np
import onnx

from .equalize import equalize
from .graph import Layer, Rewrite, attribute, constants, layers
from .ranges import Ranges

_LEVELS = 127
_MIN_SCALE = 1e-7
_BIAS_LEVELS = 2**30  # ONNX Runtime turns a bias into INT32, in steps of input scale times weight scale


def balance(
    model: onnx.ModelProto, ranges: Ranges, chosen: Collection[str]
) -> tuple[onnx.ModelProto, Ranges]:
    """The model with the inputs of the chosen layers equalized, and those inputs' new ranges."""
    ranges = ranges.of(layer.source for layer in layers(model.graph).values() if layer.name in chosen)
    balanced, gains = equalize(model, ranges.peaks)
    peaks, means = ({name: own[name] * gains[name] for name in gains} for own in (ranges.peaks, ranges.means))
    return balanced, ranges._replace(peaks=peaks, means=means)


def insert_qdq(model: onnx.ModelProto, ranges: Ranges, chosen: Collection[str]) -> onnx.ModelProto:
    """A copy of `model` whose chosen layers are INT8."""
    convolutions, values, rewrite = layers(model.graph), constants(model.graph), Rewrite(model)
    quantized: dict[str, str] = {}
    for node in model.graph.node:
        if (name := node.output[0]) in chosen:
            layer = convolutions[name]
            scale = np.array(max(ranges.peaks[layer.source].max() / _LEVELS, _MIN_SCALE), np.float32)
            if layer.source not in quantized:
                quantized[layer.source] = _pair(rewrite, layer.source, scale)
            parameters = _quantized_parameters(rewrite, layer, scale, ranges.means[layer.source])
            rewrite.keep(node, [quantized[layer.source], *parameters])
        elif node.op_type == "Add" and any(operand in chosen for operand in node.input):
            # With its skip in INT8, the sum fuses into the convolution.
            rewrite.keep(node, [quantized.get(operand, operand) for operand in node.input])
        elif node.op_type == "Split" and node.input[-1] in values:
            _gather_parts(rewrite, node, values[node.input[-1]])
        else:
            rewrite.keep(node)
    return rewrite.finish()


def _gather_parts(rewrite: Rewrite, split: onnx.NodeProto, sizes: np.ndarray) -> None:
    """OpenVINO cannot compile an INT8 graph in which a Split, or Slices, make a convolution's kernels."""
    for part, end, size in zip(split.output, sizes.cumsum(), sizes, strict=True):
        indices = rewrite.constant(f"{part}/indices", np.arange(end - size, end))
        rewrite.add("Gather", [split.input[0], indices], part, axis=attribute(split, "axis", 0))


def _quantized_parameters(
    rewrite: Rewrite, layer: Layer, input_scale: np.ndarray, input_means: np.ndarray
) -> list[str]:
    finest = np.maximum(np.abs(layer.bias) / input_scale / _BIAS_LEVELS, _MIN_SCALE)
    scales = np.maximum(np.abs(layer.weights).max((1, 2, 3)) / _LEVELS, finest).astype(np.float32)
    steps = scales[:, None, None, None]
    rounded = np.rint(layer.weights / steps) * steps
    # Inputs are mostly positive, so rounding shifts each output's mean. The bias takes the shift back.
    drift = ((rounded - layer.weights) * layer.per_weight(input_means)).sum((1, 2, 3))
    weights = _pair(rewrite, rewrite.constant(f"{layer.name}/weights", rounded), scales, axis=0)
    return [weights, rewrite.constant(f"{layer.name}/bias", (layer.bias - drift).astype(np.float32))]


def _pair(rewrite: Rewrite, tensor: str, scale: np.ndarray, **attributes: int) -> str:
    zero = rewrite.constant(f"{tensor}/zero", np.zeros(scale.shape, np.int8))
    grid = [rewrite.constant(f"{tensor}/scale", scale), zero]
    integers = rewrite.add("QuantizeLinear", [tensor, *grid], f"{tensor}/int8", **attributes)
    return rewrite.add("DequantizeLinear", [integers, *grid], f"{tensor}/dequantized", **attributes)
