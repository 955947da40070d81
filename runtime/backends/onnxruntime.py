"""ONNX Runtime, on the CPU or on CUDA."""

import numpy as np

from ..errors import BackendError
from ..libraries import import_onnxruntime
from ..model import Model
from .base import HostBackend

_CUDA_BATCH = 32


class OnnxRuntimeBackend(HostBackend):
    def __init__(self, model: Model, threads: int = 1, cuda: bool = False) -> None:
        # On a CPU, a batch runs fastest one crop at a time: its features then stay in the cache.
        super().__init__(model.spec, _CUDA_BATCH if cuda else 1)
        self.name = "onnxruntime-cuda" if cuda else "onnxruntime"
        onnxruntime = import_onnxruntime()
        provider = "CUDAExecutionProvider" if cuda else "CPUExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise BackendError(
                'this ONNX Runtime has no CUDA. In the siamedge checkout, run: pip install ".[gpu]"'
            )
        if cuda:
            onnxruntime.preload_dlls()  # pip's CUDA and cuDNN are on no search path
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        if not cuda:
            options.add_free_dimension_override_by_name("batch", 1)
        graphs = [model.read(name) for name in ("template.onnx", "search.onnx")]
        try:
            self._template, self._search = (
                onnxruntime.InferenceSession(graph, options, [provider], enable_fallback=False)
                for graph in graphs
            )
            self.warm_up()
        except Exception as error:  # its errors share no other base; a driver that is too old raises one here
            raise BackendError(f"{self.name} could not start: {error}") from None
        if provider not in self._search.get_providers():
            raise BackendError("ONNX Runtime could not start CUDA; `siamedge doctor` shows what is missing")

    def run_template(self, image: np.ndarray) -> np.ndarray:
        return self._template.run(None, {"image": image})[0]

    def run_search(self, images: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        return self._search.run(None, {"image": images, "kernels": kernels})[0]

    def close(self) -> None:
        self._template = self._search = None
