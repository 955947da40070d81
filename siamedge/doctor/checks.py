"""What this machine has for tracking, and the fix for each thing that is missing or installed twice."""

import ctypes
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from siamedge.runtime.libraries import has_offline_arm_cores, import_onnxruntime, onnxruntime_aborts

_JETSON_RELEASE = Path("/etc/nv_tegra_release")
_LINUX_DRIVER = Path("/proc/driver/nvidia/version")
_DRIVER_LIBRARIES = ("libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1", "nvcuda.dll")  # Linux, WSL, Windows
_GPU_EXTRA_CUDA = 13
# Distributions that install the same module, and so overwrite or hide each other.
_RIVALS = {
    "OpenCV": r"opencv(-contrib)?-python(-headless)?",
    "ONNX Runtime": r"onnxruntime(-gpu|-openvino|-directml)?",
    "TensorRT": r"tensorrt-cu\d+",
}


class Finding(NamedTuple):
    topic: str
    status: Literal["ok", "absent", "problem"]  # what is absent is optional on this machine
    detail: str
    fix: str = ""


def diagnose() -> Iterator[Finding]:
    """Run every check and report its findings. A check that fails does not stop the next."""
    yield _system()
    for topic, pattern in _RIVALS.items():
        if len(names := _installed(pattern)) > 1:
            fix = f"pip uninstall {' '.join(names)}, then {_install()}"
            yield Finding(topic, "problem", f"installed twice, as {' and '.join(names)}", fix)
    yield from (opencv := list(_attempt("OpenCV", _opencv, _install())))
    yield from _attempt("ONNX Runtime", _onnxruntime, _install())
    yield from _attempt("OpenVINO", _openvino, _install())
    if opencv[0].status != "ok":
        yield Finding("GPU", "absent", "not checked, since the runtime needs OpenCV")
        return
    yield from _attempt("Tracker", _cpu_tracker, _install())
    yield from (gpu := list(_attempt("GPU", _gpu, "install or update the NVIDIA driver, then restart")))
    if gpu[0].status == "ok":
        yield from _gpu_libraries()
    else:
        found = [f"{name} {metadata.version(name)}" for name in _installed("tensorrt(-rtx)?")]
        yield Finding("TensorRT", "absent", f"needs a GPU to run; installed: {', '.join(found) or 'none'}")


def _gpu_libraries() -> Iterator[Finding]:
    yield from _attempt("CUDA provider", _cuda_provider, 'pip install "onnxruntime-gpu[cuda,cudnn]"')
    if _JETSON_RELEASE.exists():
        fix = f"sudo apt install nvidia-jetpack; {_install()}"
    else:
        fix = f"{_install()}, which needs a driver for CUDA 13 (for 12, see docs/engines.md)"
    yield from (needed := [*_attempt("NVRTC", _nvrtc, fix), *_attempt("TensorRT", _tensorrt, fix)])
    if all(finding.status == "ok" for finding in needed):
        fix = "report this output; `siamedge build` then makes native engines, which need no plugin"
        yield from _attempt("Plugin", _plugin, fix)
        yield from _attempt("Engines", _cached_engines, "siamedge build")


def _attempt(topic: str, check: Callable[[], Iterator[Finding]], fix: str) -> Iterator[Finding]:
    try:
        yield from check()
    except Exception as error:  # a broken library can raise anything, and reporting that is the point
        yield Finding(topic, "problem", " ".join(f"{type(error).__name__}: {error}".split()), fix)


def _installed(pattern: str) -> list[str]:
    names = {(each.metadata["Name"] or "").lower().replace("_", "-") for each in metadata.distributions()}
    return sorted(name for name in names if re.fullmatch(pattern, name))


def _driver_cuda() -> int | None:
    """The driver's major CUDA version. Needs no Python package, since it decides which ones to advise."""
    version = ctypes.c_int()
    for name in _DRIVER_LIBRARIES:
        with suppress(OSError, AttributeError):
            if ctypes.CDLL(name).cuDriverGetVersion(ctypes.byref(version)) == 0:
                return version.value // 1000
    return None


def _has_nvidia_driver() -> bool:
    return _JETSON_RELEASE.exists() or _LINUX_DRIVER.exists() or _driver_cuda() is not None


def _driver_is_too_old() -> bool:
    return not _JETSON_RELEASE.exists() and (_driver_cuda() or _GPU_EXTRA_CUDA) < _GPU_EXTRA_CUDA


def _install(headless: bool = False) -> str:
    if _JETSON_RELEASE.exists():
        return 'in a venv made with --system-site-packages, pip install ".[jetson]" (see docs/jetson.md)'
    extra = "gpu" if _has_nvidia_driver() and not _driver_is_too_old() else "cpu"
    if headless or _installed("opencv(-contrib)?-python-headless"):
        extra += "-headless"
    return f'in the siamedge checkout, pip install ".[{extra}]"'


def _system() -> Finding:
    versions = [
        f"{name} {metadata.version(name)}" for name in _installed("siamedge|numpy|onnx|cuda-bindings")
    ]
    parts = [platform.platform(), f"{os.cpu_count()} cores", f"Python {platform.python_version()}", *versions]
    if _JETSON_RELEASE.exists():
        parts.append(f"Jetson Linux {_JETSON_RELEASE.read_text().splitlines()[0].lstrip('# ')}")
    return Finding("System", "ok", ", ".join(parts))


def _opencv() -> Iterator[Finding]:
    try:
        import cv2
    except ImportError as error:
        if not re.search(r"lib(GL|glib|gthread|xcb|X11)", str(error)):
            raise
        fix = f"pip uninstall opencv-python, then {_install(headless=True)}"
        yield Finding("OpenCV", "problem", f"its windows need a desktop's libraries: {error}", fix)
        return

    yield Finding("OpenCV", "ok", f"{cv2.__version__} in {Path(cv2.__file__).parent}")
    readers = {api.upper() for api in re.findall(r"^ +(\w+): +YES", cv2.getBuildInformation(), re.MULTILINE)}
    if "FFMPEG" in readers:
        yield Finding("FFmpeg", "ok", "video files and RTSP streams")
    else:
        yield Finding("FFmpeg", "problem", "OpenCV cannot read most video files", _install())
    if "GSTREAMER" in readers:
        yield Finding("GStreamer", "ok", "pipelines and CSI cameras")
    elif _JETSON_RELEASE.exists():
        fix = "pip uninstall opencv-python, which hides JetPack's OpenCV"
        yield Finding("GStreamer", "problem", "OpenCV cannot open CSI cameras", fix)
    else:
        fix = "use a system OpenCV, such as Debian's python3-opencv"
        yield Finding("GStreamer", "absent", "needed only for pipelines as sources", fix)


def _onnxruntime() -> Iterator[Finding]:
    if not onnxruntime_aborts():
        onnxruntime = import_onnxruntime()
        providers = ", ".join(onnxruntime.get_available_providers())
        yield Finding("ONNX Runtime", "ok", f"{onnxruntime.__version__} with {providers}")
    elif not has_offline_arm_cores():
        yield Finding("ONNX Runtime", "problem", "importing it aborts the process", _install())
    elif _installed("openvino"):
        yield Finding("ONNX Runtime", "absent", "importing it aborts with cores offline; OpenVINO stands in")
    else:
        yield Finding(
            "ONNX Runtime", "problem", "importing it aborts with cores offline", "pip install openvino"
        )


def _openvino() -> Iterator[Finding]:
    if _installed("openvino"):
        yield Finding("OpenVINO", "ok", metadata.version("openvino"))
    else:
        yield Finding("OpenVINO", "absent", "the fastest backend on x86 CPUs", "pip install openvino")


def _cpu_tracker() -> Iterator[Finding]:
    """A library that imports may still fail to run a graph."""
    from siamedge.runtime.backends import open_backend
    from siamedge.runtime.model import load_model

    name = "openvino" if _installed("openvino") or onnxruntime_aborts() else "onnxruntime"
    open_backend(load_model(), name).close()
    yield Finding("Tracker", "ok", f"the bundled model runs on the CPU, with {name}")


def _gpu() -> Iterator[Finding]:
    from siamedge.runtime.cuda.driver import driver_version, open_gpu
    from siamedge.runtime.errors import BackendError

    try:
        gpu = open_gpu()
    except BackendError as error:
        if not _has_nvidia_driver():
            yield Finding("GPU", "absent", "no NVIDIA GPU or driver; tracking runs on the CPU")
        elif _driver_is_too_old():
            detail = f"the driver is for CUDA {_driver_cuda()}, so tracking runs on the CPU"
            yield Finding(
                "GPU", "absent", detail, f"update it to CUDA {_GPU_EXTRA_CUDA}, or see docs/engines.md"
            )
        elif not _installed("cuda-bindings"):
            yield Finding("GPU", "problem", str(error), _install())
        else:
            raise
        return
    major, minor = driver_version()
    sizes = f"{gpu.architecture}, {gpu.multiprocessors} SMs"
    yield Finding("GPU", "ok", f"{gpu.name} ({sizes}), driver for CUDA {major}.{minor}")


def _cuda_provider() -> Iterator[Finding]:
    """ONNX Runtime lists the provider whether or not the CUDA libraries and cuDNN can be loaded."""
    from siamedge.runtime.backends.onnxruntime import OnnxRuntimeBackend
    from siamedge.runtime.model import load_model

    if not onnxruntime_aborts() and "CUDAExecutionProvider" in import_onnxruntime().get_available_providers():
        OnnxRuntimeBackend(load_model(), cuda=True).close()
        yield Finding("CUDA provider", "ok", "ONNX Runtime runs the bundled model on the GPU")


def _nvrtc() -> Iterator[Finding]:
    from siamedge.runtime.cuda.cropping import PROGRAM
    from siamedge.runtime.cuda.kernels import load_module, nvrtc_version

    load_module(PROGRAM)
    yield Finding("NVRTC", "ok", "{}.{}; the driver loads what it compiles".format(*nvrtc_version()))


def _tensorrt() -> Iterator[Finding]:
    from siamedge.runtime.cuda.driver import current
    from siamedge.runtime.cuda.library import load_library

    library = load_library()
    with current():
        library.start("Runtime")
    yield Finding("TensorRT", "ok", library.version)


def _plugin() -> Iterator[Finding]:
    from .probe import probe_gpu

    yield Finding("Plugin", "ok", f"a small FP16 engine matches the CPU within {probe_gpu():.1e}")


def _cached_engines() -> Iterator[Finding]:
    from siamedge.runtime.backends.tensorrt import TensorRTBackend
    from siamedge.runtime.model import MANIFEST, engine_cache_folder, load_model

    folder = engine_cache_folder(load_model())
    if not (folder / MANIFEST).exists():
        yield Finding("Engines", "absent", "none for the bundled model", "siamedge build")
        return
    engines = load_model(folder)
    TensorRTBackend(engines).close()
    yield Finding("Engines", "ok", f"{engines.spec.precision.upper()}, in {folder}")
