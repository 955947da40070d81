import logging
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from siamedge.calib.running import open_graph
from siamedge.export.correlation import with_correlation
from siamedge.export.engine_builder import open_toolchain
from siamedge.export.fusion import fuse
from siamedge.export.half import to_half

SHAPES = {
    "w44": (4, 4, 1, 1),
    "w48": (4, 8, 1, 1),
    "w14": (1, 4, 1, 1),
    "w41": (4, 1, 1, 1),
    "w3x3": (4, 4, 3, 3),
}
SHAPES |= {"bias": (4,), "shift": (1, 4, 1, 1)}
JOINED = "r = Relu(x) s = Add(r, shift) j = Concat<axis=1>(x, s)"


@pytest.mark.parametrize(
    ("nodes", "convolutions", "joins"),
    [
        ("a = Conv(x, w44, bias) y = Conv(a, w44, bias)", 1, 0),
        ("a = Conv(x, w44, bias) b = Conv(a, w44) y = Conv(b, w44, bias)", 2, 0),
        ("r = Relu(x) j = Concat<axis=1>(x, r) y = Conv(j, w48, bias)", 2, 0),
        (f"{JOINED} y = Conv(j, w48, bias)", 1, 1),
        (f"{JOINED} c = Conv(j, w48, bias) y = Add(c, s)", 2, 0),
        ("a = Conv(x, w44, bias) r = Relu(a) y = Conv(r, w44)", 2, 0),
        ("a = Conv(x, w44, bias) b = Conv(a, w44) y = Add(a, b)", 2, 0),
        ("a = Conv(x, w14) y = Conv(a, w41)", 2, 0),
        ("a = Conv(x, w44, bias) y = Conv<pads=[1,1,1,1]>(a, w44)", 2, 0),
        ("a = Conv<strides=[2,2]>(x, w44) y = Conv(a, w44)", 2, 0),
        ("a = Conv(x, w44, bias) y = Conv(a, w3x3)", 2, 0),
    ],
)
def test_layers_are_merged_only_where_that_is_exact_and_no_more_work(nodes, convolutions, joins):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g (float[batch,4,6,6] x) => (float[batch,4,h,w] y) {{ {nodes} }}'
    )
    for name, shape in SHAPES.items():
        if name in nodes:
            weights = random.normal(size=shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weights, name))
    fused, feed = fuse(model), {"x": random.normal(size=(1, 4, 6, 6)).astype(np.float32)}
    np.testing.assert_allclose(open_graph(fused)(feed), open_graph(model)(feed), atol=1e-4)
    counts = Counter(node.op_type for node in fused.graph.node)
    assert (counts["Conv"], counts["Concat"]) == (convolutions, joins)


@pytest.mark.parametrize("correlation", ["plugin", "native"])
def test_the_bundled_fp16_search_engine_has_at_most_45_kernels(graphs, correlation, caplog):
    pytest.importorskip("tensorrt_rtx")
    library, graph = open_toolchain("sm_86").library, to_half(with_correlation(graphs["search"], correlation))
    trt, builder = library.trt, library.start("Builder")
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, library.logger)
    assert parser.parse(graph.SerializeToString())
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # logs a line for each kernel
    for value in graph.graph.input:
        shape = [axis.dim_value or 1 for axis in value.type.tensor_type.shape.dim]
        profile.set_shape(value.name, shape, shape, shape)
    config.add_optimization_profile(profile)
    with caplog.at_level(logging.DEBUG, "siamedge"):
        assert builder.build_serialized_network(network, config)
    assert 20 < caplog.text.count("LayerType") <= 45
