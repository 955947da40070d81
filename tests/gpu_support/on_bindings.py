"""Build and run engines on the double, over the `tensorrt_bindings` on the path. Print their typing."""

import json
import sys
from pathlib import Path

import tensorrt_bindings

from siamedge.doctor.probe import probe_gpu, save_probe_model
from siamedge.export.engine_builder import build_plan, open_toolchain
from tests.gpu_support.double import gpu_double
from tests.gpu_support.graphs import has_half_weights, load_graph, with_qdq

with gpu_double(tensorrt_bindings, tensorrt_bindings.__version__) as double:
    probe_gpu()
    graph = load_graph(save_probe_model(Path(sys.argv[1])), "template")
    report = {}
    for precision, source in (("fp32", graph), ("fp16", graph), ("int8", with_qdq(graph))):
        build_plan(open_toolchain(), source, precision, "template.engine")
        build = double.tensorrt.builds[-1]
        report[precision] = [build.strongly_typed, has_half_weights(build.graph), sorted(build.flags)]
print(json.dumps(report))
