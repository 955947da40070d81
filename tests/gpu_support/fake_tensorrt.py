"""TensorRT on the fake driver. The CPU runs the standard layers; plugins are the real ones.

Enumerations and base classes come from real bindings. Each call is checked against the real signature.
"""

import ctypes
import itertools
import math
import pickle
import re
import types
import weakref
from functools import cache, partial, wraps

import numpy as np
import onnx
from onnx import helper

from siamedge.calib.running import open_graph
from siamedge.export.correlation import DOMAIN, read_correlation, with_correlation
from siamedge.runtime.libraries import import_onnxruntime, onnxruntime_aborts
from tests.gpu_support.fake_driver import PRIMARY, Refusal

Description = types.SimpleNamespace


def check_signature(real_class, name, count, keywords):
    """Fail unless some overload in the real method's docstring takes such arguments."""
    for parameters in re.findall(
        rf"^(?:\d+\. )?{name}\(self: (.*)\) ->", getattr(real_class, name).__doc__, re.M
    ):
        declared = re.split(r", (?=\w+: )", parameters)[1:]
        rest = {text.partition(":")[0]: " = " in text for text in declared[count:]}
        required = {key for key, has_default in rest.items() if not has_default}
        if count <= len(declared) and required <= set(keywords) <= set(rest):
            return
    raise TypeError(f"{real_class.__name__}.{name} does not take {count} arguments and {list(keywords)}")


def adopt(plugin):
    """TensorRT owns each plugin that it is given. The 10.3 bindings crash if Python frees one instead."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(plugin))
    return plugin


def serialize(plugin):
    return {field.name: field.data.tolist() for field in adopt(plugin.clone()).get_fields_to_serialize()}


class Imitation:
    """Public attributes must exist on the real class of the same name."""

    _world = None

    def __getattribute__(self, name):
        value = object.__getattribute__(self, name)
        if name.startswith("_"):
            return value
        real_class = getattr(self._world.real, type(self).__name__)
        if not isinstance(getattr(real_class, name), property):
            return _checked(real_class, name, value)
        return value

    def __setattr__(self, name, value):
        if not name.startswith("_"):
            assert getattr(getattr(self._world.real, type(self).__name__), name).fset, f"{name} is read-only"
        object.__setattr__(self, name, value)

    def _fail(self, message, result=None):
        self._world.logger.log(self._world.real.ILogger.Severity.ERROR, message)
        return result


def _checked(real_class, name, method):
    @wraps(method)
    def call(*arguments, **keywords):
        check_signature(real_class, name, len(arguments), keywords)
        return method(*arguments, **keywords)

    return call


class FakeTensorRT(types.ModuleType):
    """Stands in for the module `tensorrt`."""

    def __init__(self, driver, real, version):
        super().__init__("tensorrt")
        self.driver, self.real, self.__version__ = driver, real, version
        self.logger, self.creators = None, {}
        self.builds = []  # what each build was given
        self.refuse_build = lambda graph: False
        self.while_building = lambda: None
        self.capturable = True
        self.cuda_major = 12  # of the CUDA that it was built for
        self.faulty_batch = None  # the batch size at which every result is negated
        self.contexts = weakref.WeakSet()
        self.Builder, self.OnnxParser, self.Runtime = (
            partial(self.make, c) for c in (Builder, OnnxParser, Runtime)
        )
        self.get_plugin_registry = partial(self.make, IPluginRegistry)

    def __getattr__(self, name):
        return getattr(self.real, name)

    def make(self, imitation, *arguments):
        instance = imitation.__new__(imitation)
        instance._world = self
        instance.__init__(*arguments)
        return instance

    def start(self, logger):
        """What constructing a Builder or a Runtime does."""
        self.logger = logger
        self.require_primary_context()
        if self.driver.version // 1000 < self.cuda_major:
            logger.log(self.real.ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def require_primary_context(self):
        assert self.driver.context == PRIMARY, "TensorRT would use whatever context this thread has"

    def create_plugin(self, key, values, phase):
        trt = self.real
        arrays = {name: np.array(value, np.int32, ndmin=1) for name, value in values.items()}
        fields = [trt.PluginField(name, array, trt.PluginFieldType.INT32) for name, array in arrays.items()]
        return adopt(self.creators[key].create_plugin("layer", trt.PluginFieldCollection(fields), phase))


class IPluginRegistry(Imitation):
    def register_creator(self, creator, plugin_namespace=""):
        key = creator.name, creator.plugin_version, plugin_namespace
        return self._world.creators.setdefault(key, creator) is creator


class Builder(Imitation):
    def __init__(self, logger):
        self._world.start(logger)

    def create_network(self, flags=0):
        strong = flags >> int(self._world.real.NetworkDefinitionCreationFlag.STRONGLY_TYPED) & 1
        return Description(strongly_typed=bool(strong), graph=None, plugins={})

    def create_builder_config(self):
        return self._world.make(IBuilderConfig)

    def create_optimization_profile(self):
        return self._world.make(IOptimizationProfile)

    def build_serialized_network(self, network, config):
        world = self._world
        world.require_primary_context()
        world.builds.append(Description(**vars(network), flags=config._flags, timings=config._cache._content))
        if network.strongly_typed and config._flags & {"FP16", "INT8"}:
            return self._fail("precision flags cannot be used with a strongly typed network")
        if any(
            set(profile) != {value.name for value in network.graph.graph.input}
            for profile in config._profiles
        ):
            return self._fail("a profile lacks an input")
        if world.refuse_build(network.graph):
            return self._fail("could not find any implementation for a node")
        assert network.parser(), "the parser, which owns the weights, has been freed"
        config._cache._content += b"."
        world.while_building()
        config.progress_monitor.phase_start("Building", None, 1)
        if not config.progress_monitor.step_complete("Building", 0):
            return self._fail("the build was canceled")
        config.progress_monitor.phase_finish("Building")
        plugins = {name: (key, serialize(plugin)) for name, (key, plugin) in network.plugins.items()}
        return memoryview(pickle.dumps((network.graph.SerializeToString(), plugins, config._profiles)))


class OnnxParser(Imitation):
    def __init__(self, network, logger):
        self._network, self._errors = network, []
        network.parser = weakref.ref(self)

    def parse(self, model):
        graph = self._network.graph = onnx.load_from_string(model)
        for node in graph.graph.node:
            if "image" in node.input and node.op_type != "Cast":
                self._errors.append(f"{node.op_type} cannot take uint8")
            if node.domain:
                values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
                key = node.op_type, values["plugin_version"].decode(), values["plugin_namespace"].decode()
                if key not in self._world.creators:
                    self._errors.append(f"plugin {key} not found")
                    continue
                wanted = {field.name: values[field.name] for field in self._world.creators[key].field_names}
                plugin = self._world.create_plugin(key, wanted, self._world.real.TensorRTPhase.BUILD)
                self._network.plugins[node.name] = key, plugin
        return not self._errors

    def get_error(self, index):
        return self._errors[index]


class IOptimizationProfile(Imitation):
    def __init__(self):
        self._shapes = {}

    def set_shape(self, input, min, opt, max):
        assert all(0 < low <= best <= high for low, best, high in zip(min, opt, max, strict=True))
        self._shapes[input] = min, max


class IBuilderConfig(Imitation):
    def __init__(self):
        self._flags, self._profiles, self._cache = {"TF32"}, [], None

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._shapes)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache):
        if serialized_timing_cache.strip(b"."):
            return self._fail("the timing cache is damaged")
        return self._world.make(ITimingCache, serialized_timing_cache)

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True


class ITimingCache(Imitation):
    def __init__(self, content):
        self._content = content

    def serialize(self):
        return memoryview(self._content)


class Runtime(Imitation):
    def __init__(self, logger):
        self._world.start(logger)

    def deserialize_cuda_engine(self, serialized_engine):
        self._world.require_primary_context()
        try:
            graph, plugins, profiles = pickle.loads(serialized_engine)
        except pickle.UnpicklingError:
            return self._fail("Serialization assertion magicTagRead == kMAGIC_TAG failed")
        phase = self._world.real.TensorRTPhase.RUNTIME
        plugins = {name: self._world.create_plugin(*saved, phase) for name, saved in plugins.items()}
        return self._world.make(ICudaEngine, graph, plugins, profiles)


class ICudaEngine(Imitation):
    def __init__(self, serialized, plugins, profiles):
        self._model = model = onnx.load_from_string(serialized)
        self._plugins, self._profiles = plugins, profiles
        self._inputs = [value.name for value in model.graph.input]
        self._tensors = {
            value.name: value.type.tensor_type for value in (*model.graph.input, *model.graph.output)
        }
        self._stages = _stages(serialized)
        largest_batch = max(high[0] for profile in profiles for _, high in profile.values())
        planes = [
            each.geometry.channels * each.geometry.feature_size**2
            for each in map(read_correlation, model.graph.node)
            if each
        ]
        self._slot = 4 * largest_batch * max(planes, default=0)  # bytes for one tensor of a plugin

    num_io_tensors = property(lambda self: len(self._tensors))
    device_memory_size_v2 = property(lambda self: 3 * self._slot)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_dtype(self, name):
        return getattr(self._world.real, self._dtype(name).name)

    def create_execution_context(self, strategy):
        assert strategy.name == "USER_MANAGED"
        self._world.contexts.add(context := self._world.make(IExecutionContext, self))
        return context

    def _dtype(self, name):
        return helper.tensor_dtype_to_np_dtype(self._tensors[name].elem_type)


class IExecutionContext(Imitation):
    def __init__(self, engine):
        self._engine, self._profile = engine, engine._profiles[0]
        self._plugins = {
            name: adopt(plugin.attach_to_context(None)) for name, plugin in engine._plugins.items()
        }
        self._batches, self._addresses, self._scratch = {}, {}, None
        self._state = Description(settings=0, prepared=None)

    def set_optimization_profile_async(self, profile_index, stream_handle):
        self._profile, self._batches = self._engine._profiles[profile_index], {}
        return True

    def set_device_memory(self, memory, size):
        assert size >= self._engine.device_memory_size_v2
        self._world.driver.view(memory, size)
        self._scratch = memory

    def set_input_shape(self, name, shape):
        if not all(low <= size <= high for size, low, high in zip(shape, *self._profile[name], strict=True)):
            return self._fail(f"the shape {shape} of {name} is outside the profile", False)
        self._batches[name] = shape[0]
        self._state.settings += 1
        return True

    def get_tensor_shape(self, name):
        batches = set(self._batches.values())
        batch = batches.pop() if len(batches) == 1 and len(self._batches) == len(self._engine._inputs) else -1
        return batch, *(axis.dim_value for axis in self._engine._tensors[name].shape.dim[1:])

    def set_tensor_address(self, name, memory):
        if memory % 256 or name not in self._engine._tensors:
            return self._fail(f"{name} is misaligned or unknown", False)
        self._addresses[name] = memory
        self._state.settings += 1
        return True

    def execute_async_v3(self, stream_handle):
        driver, state = self._world.driver, self._state
        if driver.context != PRIMARY:
            return self._fail("invalid resource handle", False)
        if set(self._addresses) != set(self._engine._tensors) or self._scratch is None:
            return self._fail("an address has not been set", False)
        try:
            changed = state.prepared != state.settings
            if changed or not self._world.capturable:
                driver.forbid_in_capture()
            self._send(stream_handle, changed)
        except (Refusal, RuntimeError, ValueError) as error:
            return self._fail(f"enqueue failed: {error!r}", False)
        state.prepared = state.settings
        return True

    def _send(self, stream, changed):
        world, engine, values = self._world, self._engine, {}
        alive, state, settings = weakref.ref(self), self._state, self._state.settings
        tensors = {
            name: _Tensor(world, address, self.get_tensor_shape(name), engine._dtype(name))
            for name, address in self._addresses.items()
        }
        inputs = {name: tensors.pop(name) for name in engine._inputs}
        batch = self._batches["image"]

        def begin():
            assert alive() and state.settings == settings, "the context was freed or changed after capture"
            values.clear()
            values.update({name: tensor.array().copy() for name, tensor in inputs.items()})

        def finish():
            for name, tensor in tensors.items():
                tensor.array()[...] = -values[name] if batch == world.faulty_batch else values[name]

        world.driver.send(stream, begin)
        for session, node, dtype in engine._stages:
            world.driver.send(stream, partial(_run_stage, session, values))
            if node is not None:
                self._send_plugin(stream, node, dtype, batch, values, changed)
        world.driver.send(stream, finish)

    def _send_plugin(self, stream, node, dtype, batch, values, changed):
        world, plugin, sizes = self._world, self._plugins[node.name], read_correlation(node).geometry
        features, kernels, output = (
            _Tensor(
                world, self._scratch + index * self._engine._slot, (batch, sizes.channels, side, side), dtype
            )
            for index, side in enumerate((sizes.feature_size, sizes.kernel_size, sizes.output_size))
        )

        def write_inputs():
            features.array()[...], kernels.array()[...] = (values[name] for name in node.input)

        if changed:
            plugin.on_shape_change([features, kernels], [output])
        world.driver.send(stream, write_inputs)
        plugin.enqueue(
            [features, kernels], [output], [features.address, kernels.address], [output.address], 0, stream
        )
        world.driver.send(stream, lambda: values.update({node.output[0]: output.array().copy()}))


class _Tensor:
    """Device memory, which also serves as a PluginTensorDesc."""

    def __init__(self, world, address, shape, dtype):
        self.address, self.dims, self.type = address, world.real.Dims(shape), getattr(world.real, dtype.name)
        self._view = partial(world.driver.view, address, math.prod(shape) * dtype.itemsize)
        self._shape, self._dtype = shape, dtype

    def array(self):
        return self._view().view(self._dtype).reshape(self._shape)


def _run_stage(session, values):
    if session is not None:
        run, graph = session
        results = run({value.name: values[value.name] for value in graph.input})
        values.update(zip((value.name for value in graph.output), results, strict=True))


def _open_stage(stage):
    if onnxruntime_aborts():
        return open_graph(stage)
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(stage.SerializeToString(), options, ["CPUExecutionProvider"])
    return partial(session.run, None)


@cache
def _stages(serialized):
    """Cut a graph at its plugins: a session for the layers before each, then the plugin's node and type."""
    model = onnx.load_from_string(serialized)
    inferred = onnx.shape_inference.infer_shapes(with_correlation(model, "native")).graph
    types = {
        each.name: each.type.tensor_type for each in (*inferred.input, *inferred.value_info, *inferred.output)
    }
    kinds = {name: each.elem_type for name, each in types.items()}
    # Any sizes, but OpenVINO must know the number of axes.
    shapes = {name: [None] * len(each.shape.dim) for name, each in types.items() if each.HasField("shape")}

    def typed(names):
        return [helper.make_tensor_value_info(name, kinds[name], shapes.get(name)) for name in sorted(names)]

    stages, remaining = [], list(model.graph.node)
    while remaining:
        nodes = list(itertools.takewhile(lambda node: node.domain != DOMAIN, remaining))
        remaining = remaining[len(nodes) :]
        made, read = (
            {name for node in nodes for name in node.output},
            {name for node in nodes for name in node.input},
        )
        weights = [tensor for tensor in model.graph.initializer if tensor.name in read]
        needed = {name for node in remaining for name in node.input} | {
            value.name for value in model.graph.output
        }
        fed = read - made - {"", *(tensor.name for tensor in weights)}
        graph = helper.make_graph(nodes, "stage", typed(fed), typed(made & needed), weights)
        stage = helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
        session = (_open_stage(stage), graph) if nodes else None
        plugin = remaining.pop(0) if remaining else None
        stages.append((session, plugin, plugin and helper.tensor_dtype_to_np_dtype(kinds[plugin.input[0]])))
    return stages
