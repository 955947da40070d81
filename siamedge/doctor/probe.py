"""A tiny model with random weights and a two-stage correlation, to try the GPU path without a network."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from siamedge.calib.running import open_reference
from siamedge.export.correlation import DOMAIN, OPERATOR, with_correlation
from siamedge.export.engine_builder import open_toolchain
from siamedge.export.engines import compile_model
from siamedge.model_writer import save_model
from siamedge.runtime.backends.tensorrt import TensorRTBackend
from siamedge.runtime.errors import BackendError
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window
from siamedge.runtime.model import Model, ModelSpec

SPEC = ModelSpec("probe", "probe", 12, 32, 4, kernel_shape=(8, 3, 3), map_shape=(8, 6, 6))
_FP16_TOLERANCE = 0.02


def probe_gpu() -> float:
    """Build and run FP16 engines with the plugin. Return their relative error against the CPU."""
    frame = describe_frame(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    windows = [Window(20, 20, 32, 32), Window(40, 30, 24, 24), Window(30, 10, 48, 48)]
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        model = save_probe_model(Path(scratch))
        engines = save_model(model.folder, *compile_model(open_toolchain(), model, "fp16"))
        for open_backend in (open_reference, TensorRTBackend):
            with closing(open_backend(engines)) as backend:
                kernels = [backend.embed(frame, window) for window in windows]
                results.append(np.array(backend.search(frame, windows, kernels)[0]))
    expected, found = results
    error = float(np.abs(found - expected).max() / np.abs(expected).max())
    if not error < _FP16_TOLERANCE:
        raise BackendError(f"a small engine with the plugin differs from the CPU by {error:.1%}")
    return error


def save_probe_model(folder: Path) -> Model:
    channels, side, _ = SPEC.kernel_shape
    shape = channels, 3, SPEC.stride, SPEC.stride
    weights = np.random.default_rng(0).normal(0, 1e-3, shape).astype(np.float32)
    sizes: dict[str, Any] = {
        "channels": channels,
        "kernel_size": side,
        "feature_size": SPEC.search_size // SPEC.stride,
    }

    def backbone(output: str) -> list[onnx.NodeProto]:
        return [
            helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
            helper.make_node("Conv", ["planes", "weights"], [output], strides=[SPEC.stride] * 2),
        ]

    def batched(name: str, *sample: int) -> onnx.ValueInfoProto:
        dtype = TensorProto.UINT8 if name == "image" else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, dtype, ["batch", *sample])

    def serialized(nodes: list[onnx.NodeProto], *values: onnx.ValueInfoProto) -> bytes:
        graph = helper.make_graph(nodes, "probe", values[:-1], values[-1:])
        graph.initializer.append(numpy_helper.from_array(weights, "weights"))
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        return with_correlation(model, "portable").SerializeToString()

    search = [
        *backbone("features"),
        helper.make_node(OPERATOR, ["features", "kernels"], ["padded"], domain=DOMAIN, pad=1, **sizes),
        helper.make_node("Tanh", ["padded"], ["bounded"]),
        helper.make_node(OPERATOR, ["bounded", "kernels"], ["maps"], domain=DOMAIN, pad=0, **sizes),
    ]
    template, window = (batched("image", size, size, 3) for size in (SPEC.template_size, SPEC.search_size))
    kernels, maps = batched("kernels", *SPEC.kernel_shape), batched("maps", *SPEC.map_shape)
    graphs = {
        "template.onnx": serialized(backbone("kernels"), template, kernels),
        "search.onnx": serialized(search, window, kernels, maps),
    }
    return save_model(folder, SPEC, graphs)
