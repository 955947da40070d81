"""Time our correlation kernel against cuDNN's grouped convolution: python -m siamedge.benchmarks.gpu_kernel

It needs a GPU and onnxruntime-gpu with cuDNN, but not TensorRT. It has not yet been run on a GPU.
Each side replays a CUDA graph of back-to-back runs, so neither pays for Python or for copies.
"""

import argparse
import sys
import timeit
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from onnx import helper

from siamedge.runtime.cuda.correlation import CorrelationKernel, Geometry
from siamedge.runtime.cuda.driver import Buffer, Stream, current, open_gpu
from siamedge.runtime.errors import BackendError
from siamedge.runtime.libraries import import_onnxruntime

onnxruntime = import_onnxruntime()

GEOMETRIES = {
    "main": Geometry(pad=2, channels=64, kernel_size=5, feature_size=14),
    "siamfc": Geometry(pad=0, channels=256, kernel_size=6, feature_size=22),
    "siamrpn++": Geometry(pad=0, channels=256, kernel_size=5, feature_size=29),
}


class Timing(NamedTuple):
    microseconds: float
    output: np.ndarray


def compare(
    geometry: Geometry, batch: int, dtype: str, runs: int = 100, device: str = "cuda"
) -> tuple[float, float]:
    """Microseconds for our kernel and for the library on `device`. Raises if their results differ."""
    generator = np.random.default_rng(0)
    features, kernels = (
        generator.normal(size=(batch, geometry.channels, side, side)).astype(dtype)
        for side in (geometry.feature_size, geometry.kernel_size)
    )
    ours = time_kernel(geometry, features, kernels, runs)
    theirs = time_library(geometry, features, kernels, runs, device)
    if not np.allclose(ours.output, theirs.output, rtol=0, atol=0.01 * float(np.abs(theirs.output).max())):
        raise BackendError(f"the kernel and the library disagree on {geometry} in {dtype}")
    return ours.microseconds, theirs.microseconds


def time_kernel(geometry: Geometry, features: np.ndarray, kernels: np.ndarray, runs: int) -> Timing:
    batch, side = len(features), geometry.output_size
    with current(), closing(Stream()) as stream:
        shapes = features.shape, kernels.shape, (batch, geometry.channels, side, side)
        *inputs, output = buffers = [Buffer(stream, shape, features.dtype) for shape in shapes]
        for buffer, values in zip(inputs, (features, kernels), strict=True):
            buffer.host[...] = values
            buffer.upload(batch)
        kernel = CorrelationKernel(geometry, features.dtype == np.float16)

        def enqueue() -> None:
            for _ in range(runs):
                kernel.launch(batch, stream.handle, *(buffer.device for buffer in buffers))

        launch = stream.capture(enqueue)

        def replay() -> None:
            launch()
            stream.wait()

        microseconds = _fastest(replay, runs)
        output.download(batch)
        stream.wait()
        return Timing(microseconds, output.host.copy())


def time_library(
    geometry: Geometry, features: np.ndarray, kernels: np.ndarray, runs: int, device: str
) -> Timing:
    """Time the grouped convolution with the batch folded into the channels, which is its best case."""
    provider = f"{device.upper()}ExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise BackendError(
            "this needs onnxruntime-gpu, from the gpu extra. On a Jetson, which lacks it, "
            "`siamedge bench` times whole frames with and without the kernel"
        )
    if device == "cuda" and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # or it does not find a CUDA and a cuDNN that pip installed
    planes, side = len(features) * geometry.channels, geometry.output_size
    inputs = {
        "features": features.reshape(1, planes, *features.shape[2:]),
        "kernels": kernels.reshape(planes, 1, *kernels.shape[2:]),
    }
    outputs = {f"output{run}": np.zeros((1, planes, side, side), features.dtype) for run in range(runs)}
    nodes = [
        helper.make_node("Conv", [*inputs], [name], group=planes, pads=[geometry.pad] * 4) for name in outputs
    ]
    kind = helper.np_dtype_to_tensor_dtype(features.dtype)
    declared = [
        [helper.make_tensor_value_info(name, kind, values.shape) for name, values in tensors.items()]
        for tensors in (inputs, outputs)
    ]
    graph = helper.make_graph(nodes, "grouped convolution", declared[0], declared[1])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    options = onnxruntime.SessionOptions()
    # The optimizer would merge the runs.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings = {"enable_cuda_graph": "1"} if device == "cuda" else {}
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [(provider, settings)])
    if provider not in session.get_providers():
        raise BackendError("ONNX Runtime could not start CUDA; `siamedge doctor` shows what is missing")
    binding = session.io_binding()
    bound = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(values, device)
        for name, values in (inputs | outputs).items()
    }
    for name, value in bound.items():
        (binding.bind_ortvalue_input if name in inputs else binding.bind_ortvalue_output)(name, value)
    microseconds = _fastest(lambda: session.run_with_iobinding(binding), runs)
    return Timing(microseconds, bound["output0"].numpy().reshape(len(features), -1, side, side).copy())


def _fastest(replay: Callable[[], None], runs: int) -> float:
    """The minimum leaves out the first replays, in which the library tunes itself and captures."""
    return min(timeit.repeat(replay, repeat=20, number=1)) / runs * 1e6


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        print(f"{open_gpu().name}, ONNX Runtime {onnxruntime.__version__}")
        print(f"{'shape':11}{'type':9}{'batch':>5}{'kernel µs':>11}{'cuDNN µs':>10}{'speed-up':>10}")
        for name, geometry in GEOMETRIES.items():
            for dtype, batch in (("float32", 1), ("float16", 1), ("float16", 8)):
                ours, theirs = compare(geometry, batch, dtype)
                print(
                    f"{name:11}{dtype:9}{batch:5}{ours:11.1f}{theirs:10.1f}{theirs / ours:10.2f}", flush=True
                )
    except BackendError as error:
        sys.exit(f"unmeasured: {error}")


if __name__ == "__main__":
    main()
