"""NanoTrack's published graphs, given our inputs and outputs so that they can be built and timed."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from siamedge.model_writer import save_model
from siamedge.runtime.model import Model, ModelSpec

_SPEC = ModelSpec("nanotrack", "nanotrack-v2", 127, 255, 16, (48, 8, 8), (6, 16, 16))


def wrap_nanotrack(backbone_file: Path, head_file: Path, out: Path) -> Model:
    """Write NanoTrack's graphs as a model folder. No decoder reads its maps, so it is for timing only."""
    backbone, head = _load(backbone_file, "backbone/"), _load(head_file, "head/")
    features = backbone.graph.output[0].name
    trunk = [
        helper.make_node("Cast", ["image"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["pixels"], [backbone.graph.input[0].name], perm=[0, 3, 1, 2]),
        *backbone.graph.node,
    ]
    kernels = helper.make_tensor_value_info("kernels", TensorProto.FLOAT, ["batch", *_SPEC.kernel_shape])
    maps = helper.make_tensor_value_info("maps", TensorProto.FLOAT, ["batch", *_SPEC.map_shape])
    template = helper.make_graph(
        [*trunk, helper.make_node("Identity", [features], ["kernels"])],
        "template",
        [_image(_SPEC.template_size)],
        [kernels],
        backbone.graph.initializer,
    )
    search = helper.make_graph(
        [
            *trunk,
            helper.make_node("Identity", ["kernels"], [head.graph.input[0].name]),
            helper.make_node("Identity", [features], [head.graph.input[1].name]),
            *head.graph.node,
            helper.make_node("Concat", [output.name for output in head.graph.output], ["maps"], axis=1),
        ],
        "search",
        [_image(_SPEC.search_size), kernels],
        [maps],
        [*backbone.graph.initializer, *head.graph.initializer],
    )
    models = (helper.make_model(g, opset_imports=head.opset_import, ir_version=8) for g in (template, search))
    return save_model(out, _SPEC, {f"{model.graph.name}.onnx": model.SerializeToString() for model in models})


def _image(size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info("image", TensorProto.UINT8, ["batch", size, size, 3])


def _load(path: Path, prefix: str) -> onnx.ModelProto:
    """With its reshapes freed from a batch of one."""
    model = compose.add_prefix(onnx.load(path), prefix)
    shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
    for tensor in model.graph.initializer:
        if tensor.name in shapes:
            tensor.CopyFrom(
                numpy_helper.from_array(np.append(0, numpy_helper.to_array(tensor)[1:]), tensor.name)
            )
    return model
