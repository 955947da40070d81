"""One ONNX graph to one serialized engine, on TensorRT 10.3 to 11 or on TensorRT-RTX."""

import logging
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from tqdm import tqdm

from siamedge.files import atomic_write
from siamedge.runtime.cuda import cropping
from siamedge.runtime.cuda.driver import current, open_gpu, require
from siamedge.runtime.cuda.engine import PROFILES
from siamedge.runtime.cuda.kernels import load_module
from siamedge.runtime.cuda.library import TENSORRT, TENSORRT_RTX, Library, load_library
from siamedge.runtime.errors import BackendError
from siamedge.runtime.model import cache_folder

from .half import to_half

_log = logging.getLogger(__name__)
_STRONG_TYPING_COMPLETE = (10, 12)
_WEAK_TYPING_FLAGS = {"fp32": (), "fp16": ("FP16",), "int8": ("FP16", "INT8")}


class Toolchain(NamedTuple):
    library: Library
    architecture: str
    gpu: str | None  # None when building for an architecture that need not be present

    @property
    def strongly_typed(self) -> bool:
        return self.library.name == TENSORRT_RTX or self.library.release >= _STRONG_TYPING_COMPLETE

    @property
    def description(self) -> dict[str, Any]:
        """What the engines record, to refuse another machine."""
        hardware = open_gpu().description if self.gpu else {"architecture": self.architecture, "gpu": None}
        return {self.library.name: self.library.version, **hardware}

    def context(self) -> AbstractContextManager[None]:
        """Make the primary CUDA context current, since the plugin's kernels are loaded there."""
        return nullcontext() if self.gpu is None else current()


def open_toolchain(target: str | None = None) -> Toolchain:
    """TensorRT for this machine's GPU, or TensorRT-RTX for the architecture `target`, such as sm_86."""
    if target is None:
        try:
            gpu = open_gpu()
        except BackendError as error:
            raise BackendError(f"{error} (to build without a GPU, name one: --target sm_86)") from None
        library = load_library(TENSORRT)
        # Inside the plugin, a fault in NVRTC would show only minutes later, as a layer that cannot be built.
        load_module(cropping.PROGRAM)
        return Toolchain(library, gpu.architecture, gpu.name)
    try:
        library = load_library(TENSORRT_RTX)
    except BackendError:
        raise BackendError(
            "--target builds with TensorRT-RTX, which is missing: pip install tensorrt-rtx"
        ) from None
    if library.release < (1, 7):
        raise BackendError(f"TensorRT-RTX {library.version} has no plugins: pip install -U tensorrt-rtx")
    if target not in (targets := _targets(library)):
        raise ValueError(
            f"--target must be one of {', '.join(targets)}; received {target!r}. "
            "For any other GPU, Jetsons included, build on that machine without --target"
        )
    _link_unversioned_library()
    return Toolchain(library, target, None)


def _targets(library: Library) -> dict[str, Any]:
    members = library.trt.ComputeCapability.__members__
    return {f"sm_{name[2:]}": value for name, value in members.items() if name.startswith("SM")}


def _link_unversioned_library() -> None:
    """The parser aborts the process at a plugin unless this name, which the wheel lacks, resolves."""
    link = Path(require("tensorrt_rtx_libs").__file__).with_name("libtensorrt_rtx.so")
    versioned = link.with_name(f"{link.name}.1")
    if versioned.exists() and not link.exists():
        link.symlink_to(versioned.name)


def build_plan(toolchain: Toolchain, graph: onnx.ModelProto, precision: str, title: str) -> bytes:
    """Build a serialized TensorRT engine from a float32 graph, which has Q/DQ nodes for int8."""

    def build(typed: onnx.ModelProto) -> bytes:
        with toolchain.context():
            return _build(toolchain, typed, precision, title)

    if precision == "fp32" or not toolchain.strongly_typed:
        return build(graph)
    try:
        return build(to_half(graph))
    except BackendError as error:
        if precision != "int8":
            raise
        # FP16 scales build on some GPUs and fail on others, Orin among them.
        _log.warning("%s: its float layers stay FP32, since with FP16 scales %s", title, str(error))
        return build(graph)


def _build(toolchain: Toolchain, graph: onnx.ModelProto, precision: str, title: str) -> bytes:
    library, trt = toolchain.library, toolchain.library.trt
    builder = library.start("Builder")
    strong = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(strong if toolchain.strongly_typed else 0)
    parser = trt.OnnxParser(network, library.logger)  # owns the weights, so it must outlive the build
    if not parser.parse(graph.SerializeToString()):
        raise BackendError(f"TensorRT could not parse the graph of {title}: {parser.get_error(0)}")

    config = builder.create_builder_config()
    if precision == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)
    if not toolchain.strongly_typed:
        for flag in _WEAK_TYPING_FLAGS[precision]:
            config.set_flag(getattr(trt.BuilderFlag, flag))
    if toolchain.gpu is None:
        config.num_compute_capabilities = 1
        chosen = config.set_compute_capability(_targets(library)[toolchain.architecture], 0)
        library.checked(chosen, f"target {toolchain.architecture}")
    for batches in PROFILES:
        profile = builder.create_optimization_profile()
        for value in graph.graph.input:
            sample = [axis.dim_value for axis in value.type.tensor_type.shape.dim[1:]]
            profile.set_shape(value.name, *((batch, *sample) for batch in batches))
        config.add_optimization_profile(profile)

    def serialize() -> Any:
        with toolchain.context():
            return builder.build_serialized_network(network, config)

    # In a worker, so that Ctrl-C reaches this thread at once and the monitor can cancel the build.
    with _timing_cache(toolchain, config), ThreadPoolExecutor(1) as worker, _progress(trt, title) as monitor:
        config.progress_monitor = monitor
        library.forget_errors()
        return bytes(library.checked(worker.submit(serialize).result(), f"build {title}"))


@contextmanager
def _timing_cache(toolchain: Toolchain, config: Any) -> Iterator[None]:
    if toolchain.gpu is None:  # TensorRT-RTX times nothing while it builds
        yield
        return
    machine = re.sub(r"[^\w.]+", "-", " ".join(map(str, toolchain.description.values())))
    path = cache_folder() / "timing" / f"{machine}.cache"
    cache = config.create_timing_cache(path.read_bytes() if path.exists() else b"")
    if cache is None or not config.set_timing_cache(cache, False):  # damaged, or from another GPU
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    try:
        yield
    finally:  # minutes of timings, which spare a build that was interrupted or failed from starting over
        try:
            with atomic_write(path) as scratch:
                scratch.write_bytes(bytes(cache.serialize()))
        except OSError as error:  # a robot's home folder may be read-only
            _log.warning("the layers' timings were not kept for later builds: %s", error)


@contextmanager
def _progress(trt: Any, title: str) -> Iterator[Any]:
    """Phases nest and their number is not known beforehand, so this counts steps and names the phase."""

    class Monitor(trt.IProgressMonitor):
        wanted = True

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            bar.set_postfix_str(phase, refresh=False)

        def step_complete(self, phase: str, step: int) -> bool:
            bar.update()
            return self.wanted

        def phase_finish(self, phase: str) -> None:
            """Required by the bindings."""

    monitor = Monitor()
    with tqdm(desc=f"building {title}", unit=" steps", leave=False, disable=None) as bar:
        try:
            yield monitor
        finally:
            monitor.wanted = False
