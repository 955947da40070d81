"""The table of backends, and the choice among them. Each one's library is imported only when it is opened."""

import logging
import platform
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from numbers import Integral
from typing import NamedTuple

from ..errors import BackendError, ModelError
from ..libraries import has_offline_arm_cores, import_onnxruntime, onnxruntime_aborts
from ..model import BUNDLED_MODEL, MANIFEST, Model, engine_cache_folder, load_model
from .base import Backend

_log = logging.getLogger(__name__)
# The identities of the weights that track as well in bfloat16 as in float32, by `siamedge eval` on an x86 CPU.
# Others can be far off: an imported AlexNet's outputs differ by 0.26.
CHECKED_IN_BFLOAT16 = frozenset({"647e8d3d5328da6d"})


def _tensorrt(model: Model, _: int) -> Backend:
    engines = _engines(model)
    if engines is None:
        raise BackendError(f"{model.folder} has no engines. Build them with: {_build_command(model)}")
    from .tensorrt import TensorRTBackend

    return TensorRTBackend(engines)


def _openvino(model: Model, threads: int, bfloat16: bool = False) -> Backend:
    from .openvino import OpenVINOBackend

    return OpenVINOBackend(model, threads, bfloat16)


def _onnxruntime(model: Model, threads: int, cuda: bool = False) -> Backend:
    from .onnxruntime import OnnxRuntimeBackend

    return OnnxRuntimeBackend(model, threads, cuda)


def _suits_bfloat16(model: Model) -> bool:
    checked = model.spec.identity in CHECKED_IN_BFLOAT16 and model.spec.precision != "int8"
    if not checked or platform.machine() not in ("x86_64", "AMD64"):
        return False
    from .openvino import cpu_has_bfloat16

    return cpu_has_bfloat16()


def _has_gpu() -> bool:
    from ..cuda import gpu_present

    return gpu_present()


def _onnxruntime_imports(_: Model) -> bool:
    return not (has_offline_arm_cores() and onnxruntime_aborts())


def _has_cuda_provider(model: Model) -> bool:
    if not (_has_gpu() and _onnxruntime_imports(model)):
        return False
    return "CUDAExecutionProvider" in import_onnxruntime().get_available_providers()


class _Entry(NamedTuple):
    library: str
    extra: str  # the one that installs the library
    open: Callable[[Model, int], Backend]
    can_run: Callable[[Model], bool] = lambda _: True


# Fastest first.
BACKENDS = {
    "tensorrt": _Entry(
        "tensorrt", "gpu", _tensorrt, lambda model: _engines(model) is not None and _has_gpu()
    ),
    "openvino-bf16": _Entry("openvino", "cpu", partial(_openvino, bfloat16=True), _suits_bfloat16),
    "openvino": _Entry("openvino", "cpu", _openvino),
    "onnxruntime-cuda": _Entry(
        "onnxruntime",
        "gpu",
        partial(_onnxruntime, cuda=True),
        _has_cuda_provider,
    ),
    "onnxruntime": _Entry("onnxruntime", "cpu", _onnxruntime, _onnxruntime_imports),
}


def available_backends(model: Model) -> list[str]:
    """The backends that should run this model here, fastest first."""
    return list(_candidates(model))


def _candidates(model: Model) -> Iterator[str]:
    """Lazy, since asking whether a backend can run imports its library."""
    return (name for name, entry in BACKENDS.items() if find_spec(entry.library) and entry.can_run(model))


def open_backend(model: Model, name: str = "auto", threads: int = 1) -> Backend:
    """Open `model` on the named backend, or the fastest one. Raises BackendError if it cannot run here."""
    if not isinstance(threads, Integral) or threads < 1:
        raise ValueError(f"threads must be a whole number, 1 or more; received {threads!r}")
    if name == "auto":
        return _open_fastest(model, threads)
    if name not in BACKENDS:
        raise ValueError(f"backend must be auto or one of {', '.join(BACKENDS)}; received {name!r}")
    entry = BACKENDS[name]
    if not find_spec(entry.library):
        raise BackendError(
            f'{entry.library} is not installed. In the siamedge checkout, run: pip install ".[{entry.extra}]"'
        )
    return entry.open(model, int(threads))


def fastest_backend(model: Model) -> str:
    """Return the name that "auto" tries first. For a folder of engines it is always "tensorrt"."""
    return "tensorrt" if model.has("search.engine") else next(_candidates(model), "onnxruntime")


def _open_fastest(model: Model, threads: int) -> Backend:
    """Only opening a GPU backend shows whether the driver, the libraries and the engines suit each other."""
    if model.has("search.engine"):
        return open_backend(model, "tensorrt", threads)
    failures: dict[str, Exception] = {}
    for name in _candidates(model):
        try:
            backend = open_backend(model, name, threads)
            break
        except (BackendError, ModelError) as error:
            if BACKENDS[name].extra != "gpu":
                raise
            failures[name] = error
    else:
        backend = open_backend(model, name := "onnxruntime", threads)  # says what to install
    reasons = [f"{failed} cannot run: {error}" for failed, error in failures.items()]
    if "tensorrt" not in (name, *failures) and find_spec("tensorrt") and _has_gpu():
        reasons.append(f"TensorRT is faster. Build engines with: {_build_command(model)}")
    if reasons:
        _log.warning("running on %s; %s", name, "; ".join(reasons))
    return backend


def _engines(model: Model) -> Model | None:
    if model.has("search.engine"):
        return model
    folder = engine_cache_folder(model)
    if not (folder / MANIFEST).exists():
        return None
    engines = load_model(folder)
    # The folder goes by the search graph alone. Engines that were calibrated here hold neither graph as it was.
    same = {engines.digests.get(name) == model.digests.get(name) for name in ("template.onnx", "search.onnx")}
    if len(same) > 1 or engines.spec.identity != model.spec.identity:
        return None
    # They may have been built before the model's settings were edited.
    return replace(engines, spec=replace(engines.spec, settings=model.spec.settings))


def _build_command(model: Model) -> str:
    return "siamedge build" + (
        "" if model.folder == BUNDLED_MODEL else f" --model {shlex.quote(str(model.folder))}"
    )
