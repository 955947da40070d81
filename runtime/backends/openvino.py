"""OpenVINO on the CPU."""

from typing import Any

import numpy as np

from ..errors import BackendError
from ..libraries import import_openvino
from ..model import Model
from .base import HostBackend

openvino = import_openvino()


def cpu_has_bfloat16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class _Branch:
    """One graph at batch 1, bound to its input buffers."""

    def __init__(
        self, core: Any, graph: bytes, inputs: dict[str, np.ndarray], config: dict[str, Any]
    ) -> None:
        network = core.read_model(graph)
        network.reshape({name: buffer.shape for name, buffer in inputs.items()})
        self._request = core.compile_model(network, "CPU", config).create_infer_request()
        for name, buffer in inputs.items():
            self._request.set_tensor(name, openvino.Tensor(buffer, shared_memory=True))
        self._output = self._request.get_output_tensor().data

    def run(self) -> np.ndarray:
        self._request.infer(share_outputs=True)
        return self._output.copy()


class OpenVINOBackend(HostBackend):
    def __init__(self, model: Model, threads: int = 1, bfloat16: bool = False) -> None:
        super().__init__(model.spec)
        self.name = "openvino-bf16" if bfloat16 else "openvino"
        if bfloat16 and not cpu_has_bfloat16():
            raise BackendError("this CPU has no bfloat16 instructions; use the openvino backend")
        core, size = openvino.Core(), model.spec.template_size
        config = {
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # pinned, every tracker would queue for the same core
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        }
        self._template_image = np.zeros((1, size, size, 3), np.uint8)
        self._template = _Branch(core, model.read("template.onnx"), {"image": self._template_image}, config)
        search_inputs: dict[str, np.ndarray] = {"image": self._images, "kernels": self._kernels}
        self._search = _Branch(core, model.read("search.onnx"), search_inputs, config)
        self.warm_up()

    def run_template(self, image: np.ndarray) -> np.ndarray:
        self._template_image[:] = image
        return self._template.run()

    def run_search(self, images: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        return self._search.run()

    def close(self) -> None:
        vars(self).pop("_template", None)
        vars(self).pop("_search", None)
