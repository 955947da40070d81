import numpy as np
import pytest

from siamedge.calib.equalize import equalize
from siamedge.calib.graph import layers
from siamedge.calib.ranges import measure_ranges
from siamedge.calib.running import open_graph


@pytest.mark.parametrize("branch", ["template", "search"])
@pytest.mark.parametrize("seed", [0, 1])
def test_any_gains_leave_the_outputs_as_they_were(graphs, crops, branch, seed):
    graph, feeds, random = graphs[branch], crops[branch][:2], np.random.default_rng(seed)
    widths = {layer.source: layer.weights.shape[1] * layer.groups for layer in layers(graph.graph).values()}
    balanced, gains = equalize(graph, {name: random.uniform(0.1, 9, width) for name, width in widths.items()})
    assert max(gain.max() for gain in gains.values()) > 10
    for feed in feeds:
        np.testing.assert_allclose(open_graph(balanced)(feed), open_graph(graph)(feed), atol=1e-3)


def test_channels_come_out_even(graphs, crops):
    graph, feeds = graphs["search"], crops["search"]
    tensors = [layer.source for layer in layers(graph.graph).values() if layer.groups > 1]
    before = measure_ranges(graph, tensors, feeds).peaks
    after = measure_ranges(equalize(graph, before)[0], tensors, feeds).peaks

    def used_share(peaks):
        return np.mean([np.median(own) / own.max() for own in peaks.values()])

    assert used_share(after) > max(used_share(before), 0.85)
