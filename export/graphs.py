"""A network's two branches as ONNX graphs."""

import copy
import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from siamedge.model_writer import check_destination, save_model, weights_license
from siamedge.models.checkpoint import describe
from siamedge.models.network import SiameseNetwork
from siamedge.outputs import Outputs
from siamedge.runtime.model import Model, ModelSpec

from .correlation import with_correlation
from .fusion import fuse

OPSET = 17
IR_VERSION = 8  # opset 17's own, which every supported runtime reads


class _Branch(nn.Module):
    def __init__(self, network: SiameseNetwork, method: str) -> None:
        super().__init__()
        self.network, self._method = network, method

    def forward(self, *inputs: Tensor) -> Tensor:
        return getattr(self.network, self._method)(*inputs)


def export_model(
    network: SiameseNetwork, out: Path, overwrite: bool = False, inputs: Sequence[Path] = ()
) -> Model:
    """Write a model folder. It replaces only an unchanged export of the same weights, unless told to.

    The network is left as it was.
    """
    network = copy.deepcopy(network).cpu().eval()
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise ValueError("the checkpoint has weights that are not finite")
    spec = describe(network)
    outputs = Outputs("export", [spec.identity], inputs, overwrite)
    check_destination(out, outputs)
    template, image = (torch.zeros(1, size, size, 3, dtype=torch.uint8) for size in network.crop_spec[:2])
    search_inputs = {"image": image, "kernels": torch.zeros(1, *spec.kernel_shape)}
    graphs = {
        "template.onnx": _graph(
            _Branch(network, "embed"), {"image": template}, "kernels", spec.kernel_shape, spec
        ),
        "search.onnx": _graph(_Branch(network, "search"), search_inputs, "maps", spec.map_shape, spec),
    }
    return save_model(out, spec, graphs | weights_license(spec), outputs)


def _graph(
    branch: _Branch, inputs: dict[str, Tensor], output: str, shape: tuple[int, ...], spec: ModelSpec
) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one starts at opset 18.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            branch.eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes={name: {0: "batch"} for name in [*inputs, output]},
            opset_version=OPSET,
            dynamo=False,
        )
    graph = with_correlation(onnx.load_from_string(buffer.getvalue()), "portable")
    graph.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["batch", *shape])
    )
    del graph.graph.value_info[:]
    graph.ir_version, graph.producer_name, graph.producer_version = IR_VERSION, "siamedge", ""
    if branch.network.is_fused:
        graph = fuse(graph)
    description = {key: value for key, value in asdict(spec).items() if key not in ("precision", "engine")}
    onnx.helper.set_model_props(graph, {"siamedge": json.dumps(description)})
    onnx.checker.check_model(graph)
    return graph.SerializeToString()
