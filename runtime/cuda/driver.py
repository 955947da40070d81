"""The CUDA driver: checked calls, the first GPU's primary context, and what a stream owns."""

import ctypes
import gc
import importlib
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..errors import BackendError

INSTALL_ADVICE = 'In the siamedge checkout, run: pip install ".[gpu]" (on a Jetson, see docs/jetson.md)'

_pausing_collection = threading.Lock()


class CudaError(BackendError):
    """A driver call returned an error code."""


@cache
def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BackendError(f"{module} cannot be imported ({error}). {INSTALL_ADVICE}") from None


def api() -> Any:
    return require("cuda.bindings.driver")


def call(function: str, *arguments: Any) -> Any:
    """Call the driver, and return the call's result if it has one."""
    status, *results = getattr(api(), function)(*arguments)
    if status != 0:
        raise CudaError(f"{function} failed with {status.name}")
    return results[0] if results else None


class Gpu(NamedTuple):
    name: str
    architecture: str  # such as sm_87
    context: int
    multiprocessors: int  # those that are on: a Jetson's power mode may turn some off
    memory_gib: int  # as sold, to the nearest power of two; the usable amount changes with the firmware

    @property
    def description(self) -> dict[str, Any]:
        """The facts that engines record about a GPU. Name and architecture alone do not tell Orins apart."""
        sizes = {"multiprocessors": self.multiprocessors, "memory_gib": self.memory_gib}
        return {"architecture": self.architecture, "gpu": self.name, **sizes}


@cache
def open_gpu() -> Gpu:
    """The first visible GPU. Its primary context is kept for good, as TensorRT keeps it."""
    api()  # missing bindings are not a missing GPU
    try:
        call("cuInit", 0)
        device = call("cuDeviceGet", 0)
    except RuntimeError as error:  # the bindings raise their own when there is no driver library
        raise BackendError(f"no NVIDIA GPU is available: {error}") from None

    def attribute(name: str) -> int:
        return call(
            "cuDeviceGetAttribute", getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device
        )

    if attribute("INTEGRATED"):
        _spin_while_waiting(device)
    return Gpu(
        call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(),
        f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
        int(call("cuDevicePrimaryCtxRetain", device)),
        attribute("MULTIPROCESSOR_COUNT"),
        2 ** round(math.log2(call("cuDeviceTotalMem", device) / 2**30)),
    )


def _spin_while_waiting(device: Any) -> None:
    """A desktop spins by default. Tegra may sleep instead, and pay for a wake-up on every frame.

    A program that has chosen how its context waits keeps its choice.
    """
    choices = api().CUctx_flags
    with suppress(CudaError):  # tracking is right either way
        flags = call("cuDevicePrimaryCtxGetState", device)
        if not flags & int(choices.CU_CTX_SCHED_MASK):
            call("cuDevicePrimaryCtxSetFlags", device, flags | int(choices.CU_CTX_SCHED_SPIN))


def driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports."""
    major, rest = divmod(call("cuDriverGetVersion"), 1000)
    return major, rest // 10


def gpu_present() -> bool:
    """Whether the CUDA bindings are installed and see a GPU. It creates no context."""
    try:
        call("cuInit", 0)
        return call("cuDeviceGetCount") > 0
    except (RuntimeError, OSError):
        return False


@contextmanager
def current(context: int | None = None) -> Iterator[None]:
    """Make a context, by default the primary one, current in this thread, then restore the caller's."""
    call("cuCtxPushCurrent", context or open_gpu().context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A finalizer that frees GPU memory, ours or another library's, would break a capture in its thread."""
    with _pausing_collection:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


class Stream:
    """A stream, and everything that is used on it. All methods but `close` need `current()`."""

    def __init__(self) -> None:
        # Non-blocking, or work that another thread sends to the default stream would break a capture.
        self.handle = int(call("cuStreamCreate", api().CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._context = int(call("cuCtxGetCurrent"))
        self.owned = ExitStack()
        self.owned.callback(call, "cuStreamDestroy", self.handle)

    def wait(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def allocate(self, size: int) -> int:
        """Device memory, aligned to 256 bytes."""
        address = int(call("cuMemAlloc", max(size, 1)))
        self.owned.callback(call, "cuMemFree", address)
        return address

    def event(self) -> int:
        event = int(call("cuEventCreate", api().CUevent_flags.CU_EVENT_DISABLE_TIMING))
        self.owned.callback(call, "cuEventDestroy", event)
        return event

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` sends to this stream, and return a function that replays it in one launch."""
        # Thread-local, so that other threads may go on allocating and waiting meanwhile.
        mode = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        with _no_garbage_collection():
            call("cuStreamBeginCapture", self.handle, mode)
            try:
                enqueue()
            except BaseException:
                with suppress(CudaError):  # a spoiled capture ends in an error, which would hide the cause
                    call("cuGraphDestroy", call("cuStreamEndCapture", self.handle))
                raise
            graph = call("cuStreamEndCapture", self.handle)
        try:
            executable = call("cuGraphInstantiate", graph, 0)
        finally:
            call("cuGraphDestroy", graph)
        self.owned.callback(call, "cuGraphExecDestroy", executable)
        call("cuGraphUpload", executable, self.handle)
        return lambda: call("cuGraphLaunch", executable, self.handle)

    def close(self) -> None:
        with current(self._context), self.owned:
            self.wait()


class Buffer:
    """An array in pinned host memory, zeroed, and its twin on the device. It lives as long as its stream."""

    def __init__(self, stream: Stream, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._stream = stream.handle
        self._pinned = int(call("cuMemHostAlloc", size, 0))
        stream.owned.callback(call, "cuMemFreeHost", self._pinned)
        ctypes.memset(self._pinned, 0, size)
        self.host = np.asarray((ctypes.c_uint8 * size).from_address(self._pinned)).view(dtype).reshape(shape)
        self.device = stream.allocate(size)

    def upload(self, rows: int) -> None:
        call("cuMemcpyHtoDAsync", self.device, self._pinned, self.host[:rows].nbytes, self._stream)

    def download(self, rows: int) -> None:
        call("cuMemcpyDtoHAsync", self._pinned, self.device, self.host[:rows].nbytes, self._stream)
