"""Even out the channels of each tensor that is to be quantized, without changing what the graph computes.

An INT8 tensor has one scale, so a channel with a hundredth of the widest one's range keeps one level. Each
channel is multiplied by a gain where it is made, and the convolutions that read it divide the gain out.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from .graph import Rewrite, attribute, constants, layers, producers, reads
from .running import feature_shapes

_MAX_GAIN = 64.0  # a channel that was quiet during calibration need not stay so
_MIXED_POWER = 0.85  # weights that mix channels share a scale too, so they take only most of the imbalance
_PASS_GAINS = {"Relu", "MaxPool", "AveragePool", "GlobalAveragePool", "Identity"}
_MAKE_GAINS = {"BatchNormalization", "HardSwish"}
_FIXED = 0


class _Ties:
    """Which channels must share a gain, as a union-find. Those tied to `_FIXED` keep a gain of 1."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph, shapes = model.graph, feature_shapes(model)
        self._parents = [_FIXED]
        self._channels = {name: [_FIXED] * shape[1] for name, shape in shapes.items()}
        convolutions = layers(graph)
        gates = {name for name, node in producers(graph).items() if node.op_type == "HardSigmoid"}
        for node in graph.node:
            kind, output = node.op_type, node.output[0]
            parts = [
                self._channels.get(name, []) for name in node.input if kind != "Mul" or name not in gates
            ]
            aligned = output in shapes and all(len(part) == shapes[output][1] for part in parts)
            if output in convolutions:
                self._free(output)
            elif aligned and (kind in _PASS_GAINS or kind == "Add" or (kind == "Mul" and len(parts) == 1)):
                for tied in zip(*parts, strict=True):
                    self._tie(*tied)
                self._channels[output] = parts[0]
            elif kind == "Concat" and attribute(node, "axis") == 1 and all(parts):
                self._channels[output] = [channel for part in parts for channel in part]
            else:
                self._fix(*reads(node))
                if kind in _MAKE_GAINS and output in shapes:
                    self._free(output)
        self._fix(*(value.name for value in graph.output))

    def __len__(self) -> int:
        return len(self._parents)

    def of(self, tensor: str) -> np.ndarray:
        return np.array([self._root(channel) for channel in self._channels.get(tensor, [_FIXED])])

    def _free(self, tensor: str) -> None:
        self._channels[tensor] = list(range(len(self), len(self) + len(self._channels[tensor])))
        self._parents += self._channels[tensor]

    def _root(self, channel: int) -> int:
        while self._parents[channel] != channel:
            channel = self._parents[channel]
        return channel

    def _tie(self, *channels: int) -> None:
        roots = [self._root(channel) for channel in channels]
        for root in roots:
            self._parents[root] = min(roots)

    def _fix(self, *tensors: str) -> None:
        for tensor in tensors:
            for channel in self._channels.get(tensor, ()):
                self._tie(channel, _FIXED)


def equalize(
    model: onnx.ModelProto, peaks: Mapping[str, np.ndarray]
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Equalize channel ranges across layers. Return the model, and the gains of the tensors whose peaks are given."""
    convolutions, values, ties = layers(model.graph), constants(model.graph), _Ties(model)
    mixed = {layer.source for layer in convolutions.values() if layer.weights.shape[1] > 1}
    gains = np.full(len(ties), np.inf, np.float32)
    for tensor, peak in peaks.items():
        channels = ties.of(tensor)
        goal = peak[channels == _FIXED].max(initial=0) or peak.max() or 1.0
        wanted = goal / np.maximum(peak, goal / _MAX_GAIN)
        np.minimum.at(gains, channels, wanted ** (_MIXED_POWER if tensor in mixed else 1))
    gains[np.isinf(gains)] = gains[_FIXED] = 1

    rewrite = Rewrite(model)
    for node in model.graph.node:
        name = node.output[0]
        gain = gains[ties.of(name)]
        if layer := convolutions.get(name):
            weights = (
                layer.weights * gain[:, None, None, None] / layer.per_weight(gains[ties.of(layer.source)])
            )
            bias = rewrite.constant(f"{name}/bias", layer.bias * gain)
            rewrite.keep(node, [layer.source, rewrite.constant(f"{name}/weights", weights), bias])
        elif node.op_type not in _MAKE_GAINS or (gain == 1).all():
            rewrite.keep(node)
        elif node.op_type == "BatchNormalization":
            kept = rewrite.keep(node)
            for slot, role in ((1, "weights"), (2, "bias")):
                kept.input[slot] = rewrite.constant(f"{name}/{role}", values[node.input[slot]] * gain)
        else:  # no weight can carry a gain across a hard swish
            uneven = rewrite.keep(node).output[0] = f"{name}/uneven"
            rewrite.add("Mul", [uneven, rewrite.constant(f"{name}/gain", gain[:, None, None])], name)
    return rewrite.finish(), {tensor: gains[ties.of(tensor)] for tensor in peaks}
