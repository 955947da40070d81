"""Measure what quantizing each layer costs, and choose the few that stay float."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from tqdm import tqdm

from .graph import layers
from .qdq import balance, insert_qdq
from .ranges import Ranges, measure_ranges
from .running import Feed, feature_shapes, open_graph

MIN_INT8_SHARE = 0.8  # of each graph's convolution multiply-adds
_HARMLESS_ERROR = 2e-4
_NARROW = 8  # channels; with fewer, an INT8 kernel is mostly padding


class Cost(NamedTuple):
    multiply_adds: int
    narrow: bool
    gate: bool  # it reads one pooled cell, as in squeeze-and-excite: no work to save, so it stays float


def layer_costs(model: onnx.ModelProto) -> dict[str, Cost]:
    shapes, costs = feature_shapes(model), {}
    for name, layer in layers(model.graph).items():
        (_, inputs, *input_size), (_, outputs, height, width) = shapes[layer.source], shapes[name]
        costs[name] = Cost(
            layer.weights.size * height * width, min(inputs, outputs) < _NARROW, input_size == [1, 1]
        )
    return costs


def survey(model: onnx.ModelProto, costs: Mapping[str, Cost], feeds: Sequence[Feed], probes: int) -> Ranges:
    """Measure activation ranges on all the feeds, and each layer's INT8 error on the first `probes`.

    The error is that of the graph's output with only this layer in INT8: mean squared, as a share of each
    output channel's variance, so that logits and distances count alike.
    """
    sources = {name: layer.source for name, layer in layers(model.graph).items() if not costs[name].gate}
    ranges = measure_ranges(model, list(dict.fromkeys(sources.values())), feeds)
    balanced, balanced_ranges = balance(model, ranges, sources)

    def outputs(graph: onnx.ModelProto) -> np.ndarray:
        return np.concatenate([output for (output,) in map(open_graph(graph), feeds[:probes])])

    exact = outputs(model)
    variances = exact.var((0, 2, 3))
    variances += 1e-3 * variances.mean() + 1e-12  # a channel may be dead
    for name in tqdm(sources, desc="measuring layers", unit=" layers", leave=False, disable=None):
        squares = np.square(outputs(insert_qdq(balanced, balanced_ranges, {name})) - exact)
        ranges.errors[name] = float((squares.mean((0, 2, 3)) / variances).mean())
    return ranges


def choose_int8(costs: Mapping[str, Cost], errors: Mapping[str, float]) -> set[str]:
    """Return the layers to quantize. Those with the most error per multiply-add stay float, within a budget."""
    chosen = set(errors)
    for name in sorted(errors, key=lambda name: -errors[name] / costs[name].multiply_adds):
        matters = errors[name] > _HARMLESS_ERROR or costs[name].narrow
        if matters and int8_share(costs, chosen - {name}) >= MIN_INT8_SHARE:
            chosen.remove(name)
    return chosen


def int8_share(costs: Mapping[str, Cost], chosen: set[str]) -> float:
    return sum(costs[name].multiply_adds for name in chosen) / sum(
        cost.multiply_adds for cost in costs.values()
    )
