"""The `DepthwiseXCorr` TensorRT plugin, which launches our correlation kernel."""

from functools import cache
from typing import Any

import numpy as np

from .correlation import CorrelationKernel, Geometry

NAME, VERSION, NAMESPACE = "DepthwiseXCorr", "1", "siamedge"


def make_creator(trt: Any) -> Any:
    """The plugin's creator. Its base classes come from `trt`, which is TensorRT or TensorRT-RTX."""

    @cache
    class Fields:
        """A field collection holds bare pointers, so its fields and their values are kept for good."""

        def __init__(self, geometry: Geometry) -> None:
            self._values = {name: np.array([value], np.int32) for name, value in geometry._asdict().items()}
            self._fields = [
                trt.PluginField(*item, trt.PluginFieldType.INT32) for item in self._values.items()
            ]
            self.collection = trt.PluginFieldCollection(self._fields)

    class Plugin(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):
        def __init__(self, geometry: Geometry) -> None:
            for base in Plugin.__bases__:
                base.__init__(self)  # type: ignore[misc]
            self.plugin_name, self.plugin_version, self.plugin_namespace = NAME, VERSION, NAMESPACE
            self.num_outputs = 1
            self._geometry = geometry
            self._kernels: dict[bool, CorrelationKernel] = {}

        def get_capability_interface(self, capability: Any) -> "Plugin":
            return self

        def clone(self) -> "Plugin":
            return Plugin(self._geometry)

        def attach_to_context(self, context: Any) -> "Plugin":
            return self.clone()

        def get_fields_to_serialize(self) -> Any:
            return Fields(self._geometry).collection

        def get_output_data_types(self, input_types: list[Any]) -> list[Any]:
            return [input_types[0]]

        def get_output_shapes(self, inputs: list[Any], shape_inputs: list[Any], builder: Any) -> list[Any]:
            shape = trt.DimsExprs(inputs[0])
            shape[2] = shape[3] = builder.constant(self._geometry.output_size)
            return [shape]

        def supports_format_combination(self, position: int, tensors: list[Any], num_inputs: int) -> bool:
            tensor = tensors[position].desc
            is_float = tensor.type in (trt.float32, trt.float16)
            return (
                is_float and tensor.type == tensors[0].desc.type and tensor.format == trt.TensorFormat.LINEAR
            )

        def configure_plugin(self, inputs: list[Any], outputs: list[Any]) -> None:
            self._check_shapes([tensor.desc for tensor in inputs])

        def set_tactic(self, tactic: int) -> None:
            """There is only one, but the bindings require the method."""

        def on_shape_change(self, inputs: list[Any], outputs: list[Any]) -> None:
            self._check_shapes(inputs)
            self._kernel(inputs[0])  # compiled here, so that the builder does not time the compiler

        def enqueue(
            self,
            input_tensors: list[Any],
            output_tensors: list[Any],
            inputs: list[int],
            outputs: list[int],
            workspace: int,
            stream: int,
        ) -> None:
            features = input_tensors[0]
            self._kernel(features).launch(features.dims[0], stream, inputs[0], inputs[1], outputs[0])

        def _kernel(self, features: Any) -> CorrelationKernel:
            half = features.type == trt.float16
            if half not in self._kernels:
                self._kernels[half] = CorrelationKernel(self._geometry, half)
            return self._kernels[half]

        def _check_shapes(self, inputs: list[Any]) -> None:
            """The kernel trusts its geometry, and would read out of bounds if the tensors differed."""
            _, channels, kernel_size, feature_size = self._geometry
            for tensor, side in zip(inputs, (feature_size, kernel_size), strict=True):
                expected, received = (channels, side, side), tuple(tensor.dims)[1:]
                if any(size not in (wanted, -1) for wanted, size in zip(expected, received, strict=True)):
                    raise ValueError(f"{NAME} expects an input of shape {expected}; received {received}")

    class Creator(trt.IPluginCreatorV3One):
        def __init__(self) -> None:
            trt.IPluginCreatorV3One.__init__(self)
            self.name, self.plugin_version, self.plugin_namespace = NAME, VERSION, NAMESPACE
            self.field_names = Fields(Geometry(0, 0, 0, 0)).collection

        def create_plugin(self, name: str, fields: Any, phase: Any) -> Plugin:
            return Plugin(Geometry(**{field.name: int(field.data[0]) for field in fields}))

    return Creator()
