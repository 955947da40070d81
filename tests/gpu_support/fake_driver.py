"""A CUDA driver on the CPU. It refuses what the real one refuses, and delays work until a wait."""

import itertools
import threading
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from cuda.bindings import driver

from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.cuda.kernels import nvrtc_version
from tests.gpu_support import host_kernels

PRIMARY = 0x100
_REAL_DRIVER = gpu_present()
_NEED_NO_CONTEXT = ("cuInit", "cuDriver", "cuDevice", "cuCtx")
_BREAK_CAPTURE = ("cuMemAlloc", "cuMemHostAlloc", "cuMemFree", "cuModuleLoad", "cuStreamSync")
_accepted_signatures = set()


class Refusal(Exception):
    """Becomes the error code CUDA_ERROR_<message>."""


def require(condition, error="INVALID_VALUE"):
    if not condition:
        raise Refusal(error)


@dataclass
class Stream:
    context: int
    pending: deque = field(default_factory=deque)
    sent: int = 0
    capture: list | None = None
    capture_spoiled: bool = False

    def drain(self, until=None):
        while self.pending and (until is None or self.sent - len(self.pending) < until):
            self.pending.popleft()()


@dataclass
class Allocation:
    context: int  # 0 for memory from a pool
    bytes: np.ndarray
    pinned: bool
    device: int = 0


class FakeDriver:
    def __init__(self):
        self.name, self.capability = "Test GPU", (8, 7)
        self.multiprocessors, self.memory_bytes, self.integrated = 8, 7620 << 20, True
        self.context_flags = 0
        self.version = 13000
        self.calls = Counter()
        self.failures = {}  # function name to the number of the call, as counted in `calls`, that fails
        self.programs = {}  # cubin to what it was compiled from
        self.objects = {}  # every live stream, event and graph, by handle
        self.memory = {}  # by address
        self._default_streams = {}
        self._code = {}
        self._handles = itertools.count(0x1000)
        self._thread = threading.local()
        self._initialized = False

    def install(self, monkeypatch):
        for name in dir(self):
            if name.startswith("cu"):
                monkeypatch.setattr(driver, name, self._entry_point(name, getattr(driver, name)))

    def _entry_point(self, name, real):
        def function(*arguments):
            self._check_types(name, real, arguments)
            self.calls[name] += 1
            try:
                require(self._initialized or name == "cuInit", "NOT_INITIALIZED")
                require(self.failures.get(name) != self.calls[name], "OUT_OF_MEMORY")
                require(name.startswith(_NEED_NO_CONTEXT) or self.context, "INVALID_CONTEXT")
                if name.startswith(_BREAK_CAPTURE):
                    self.forbid_in_capture()
                return driver.CUresult.CUDA_SUCCESS, getattr(self, name)(*arguments)
            except Refusal as refusal:
                return getattr(driver.CUresult, f"CUDA_ERROR_{refusal}"), None

        return function

    def _check_types(self, name, real, arguments):
        """The real binding converts its arguments, or raises TypeError, before it misses the driver."""
        signature = name, *map(type, arguments)
        if not _REAL_DRIVER and signature not in _accepted_signatures:
            with suppress(RuntimeError):
                real(*arguments)
            _accepted_signatures.add(signature)

    # For the TensorRT double and for tests.

    @property
    def context(self):
        return self._stack[-1] if self._stack else 0

    @property
    def _stack(self):
        return vars(self._thread).setdefault("contexts", [])

    def forbid_in_capture(self):
        if stream := getattr(self._thread, "capturing", None):
            stream.capture_spoiled = True
            raise Refusal("STREAM_CAPTURE_UNSUPPORTED")

    def send(self, handle, work):
        stream = self._stream(handle)
        require(stream.context == self.context, "INVALID_HANDLE")
        require(not stream.capture_spoiled, "STREAM_CAPTURE_INVALIDATED")
        if stream.capture is None:
            stream.pending.append(work)
            stream.sent += 1
        else:
            stream.capture.append(work)

    def view(self, address, size, pinned=False):
        """The bytes at an address, provided that they lie within one live allocation of that kind."""
        start, allocation = self._allocation(address)
        require(allocation.pinned == pinned and address + size <= start + allocation.bytes.size)
        return allocation.bytes[address - start : address - start + size]

    def _allocation(self, address):
        for start, allocation in list(self.memory.items()):
            if start <= address < start + allocation.bytes.size:
                return start, allocation
        raise Refusal("INVALID_VALUE")

    def _stream(self, handle):
        if int(handle) <= 2:
            return self._default_streams.setdefault(self.context, Stream(self.context))
        return self._object(handle)

    def _object(self, handle):
        require(int(handle) in self.objects, "INVALID_HANDLE")
        return self.objects[int(handle)]

    def _create(self, kind, value):
        handle = next(self._handles)
        self.objects[handle] = value
        return kind(handle)

    def _destroy(self, handle):
        self._object(handle)
        del self.objects[int(handle)]

    def _allocate(self, size, pinned):
        require(size > 0)
        raw = np.full(size + 256, 0xFF, np.uint8)  # NaN as a float, so that reading unwritten memory shows
        aligned = raw[-raw.ctypes.data % 256 :][:size]
        self.memory[aligned.ctypes.data] = Allocation(self.context, aligned, pinned)
        return aligned.ctypes.data

    def _free(self, address, pinned):
        require(int(address) in self.memory and self.memory[int(address)].pinned == pinned)
        del self.memory[int(address)]

    def _copy(self, stream, size, destination, source):
        def copy():
            self.view(destination[0], size, destination[1])[:] = self.view(source[0], size, source[1])

        for address, pinned in (destination, source):
            self.view(address, size, pinned)
        self.send(stream, copy)

    # The driver's functions.

    def cuInit(self, flags):
        self._initialized = True

    def cuDeviceGetCount(self):
        return 1

    def cuDeviceGet(self, ordinal):
        require(ordinal == 0, "INVALID_DEVICE")
        return driver.CUdevice(0)

    def cuDeviceGetName(self, length, device):
        return (self.name.encode() + b"\0").ljust(length)

    def cuDeviceGetAttribute(self, attribute, device):
        return {
            "COMPUTE_CAPABILITY_MAJOR": self.capability[0],
            "COMPUTE_CAPABILITY_MINOR": self.capability[1],
            "MULTIPROCESSOR_COUNT": self.multiprocessors,
            "INTEGRATED": int(self.integrated),
        }[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDeviceTotalMem(self, device):
        return self.memory_bytes

    def cuDevicePrimaryCtxGetState(self, device):
        return self.context_flags

    def cuDevicePrimaryCtxSetFlags(self, device, flags):
        self.context_flags = flags

    def cuDriverGetVersion(self):
        return self.version

    def cuDevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(PRIMARY)

    def cuCtxCreate(self, *arguments):
        self._stack.append(next(self._handles))
        return driver.CUcontext(self.context)

    def cuCtxDestroy(self, context):
        self._stack.remove(int(context))

    def cuCtxGetCurrent(self):
        return driver.CUcontext(self.context)

    def cuCtxPushCurrent(self, context):
        require(int(context), "INVALID_CONTEXT")
        self._stack.append(int(context))

    def cuCtxPopCurrent(self):
        require(self._stack, "INVALID_CONTEXT")
        return driver.CUcontext(self._stack.pop())

    def cuMemAlloc(self, size):
        return driver.CUdeviceptr(self._allocate(size, False))

    def cuMemHostAlloc(self, size, flags):
        return self._allocate(size, True)

    def cuMemFree(self, address):
        self._free(address, False)

    def cuMemFreeHost(self, address):
        self._free(address, True)

    def cuPointerGetAttribute(self, attribute, address):
        allocation = self._allocation(address)[1]
        if attribute == driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT:
            return driver.CUcontext(allocation.context)
        if attribute == driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            return allocation.device
        require(attribute == driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        require(allocation.context in (0, self.context))
        return driver.CUdeviceptr(address)

    def cuMemcpyHtoDAsync(self, device, host, size, stream):
        self._copy(stream, size, (device, False), (host, True))

    def cuMemcpyDtoHAsync(self, host, device, size, stream):
        self._copy(stream, size, (host, True), (device, False))

    def cuMemcpyPeerAsync(self, destination, destination_context, source, source_context, size, stream):
        require(self._allocation(destination)[1].context == destination_context)
        require(self._allocation(source)[1].context == source_context)
        self._copy(stream, size, (destination, False), (source, False))

    def cuStreamCreate(self, flags):
        return self._create(driver.CUstream, Stream(self.context))

    def cuStreamGetCtx(self, handle):
        return driver.CUcontext(self._stream(handle).context)

    def cuStreamSynchronize(self, handle):
        self._stream(handle).drain()

    def cuEventCreate(self, flags):
        return self._create(driver.CUevent, {"context": self.context, "reach": lambda: None})

    def cuEventRecord(self, handle, stream_handle):
        event, stream = self._object(handle), self._stream(stream_handle)
        require(event["context"] == stream.context, "INVALID_HANDLE")
        event["reach"] = lambda until=stream.sent: stream.drain(until)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.send(stream, self._object(event)["reach"])

    def cuStreamBeginCapture(self, handle, mode):
        stream = self._stream(handle)
        require(int(handle) > 2 and stream.capture is None, "ILLEGAL_STATE")
        assert mode.name.endswith("THREAD_LOCAL"), "other threads could break this capture"
        stream.capture, self._thread.capturing = [], stream

    def cuStreamEndCapture(self, handle):
        stream = self._stream(handle)
        require(getattr(self._thread, "capturing", None) is stream, "STREAM_CAPTURE_WRONG_THREAD")
        work, spoiled = stream.capture, stream.capture_spoiled
        stream.capture, stream.capture_spoiled, self._thread.capturing = None, False, None
        require(not spoiled, "STREAM_CAPTURE_INVALIDATED")
        return self._create(driver.CUgraph, work)

    def cuGraphInstantiate(self, graph, flags):
        return self._create(driver.CUgraphExec, tuple(self._object(graph)))

    def cuGraphUpload(self, executable, stream):
        self._object(executable)

    def cuGraphLaunch(self, executable, stream):
        for work in self._object(executable):
            self.send(stream, work)

    cuStreamDestroy = cuEventDestroy = cuGraphDestroy = cuGraphExecDestroy = _destroy

    def cuModuleLoadData(self, cubin):
        program, architecture = self.programs[cubin]
        require(nvrtc_version()[0] <= self.version // 1000, "INVALID_IMAGE")
        require(architecture == "sm_{}{}".format(*self.capability), "NO_BINARY_FOR_GPU")
        self._code[handle := next(self._handles)] = self.context, host_kernels.compile_for_host(program)
        return driver.CUmodule(handle)

    def cuModuleGetFunction(self, module, name):
        context, library = self._code[int(module)]
        require(context == self.context, "INVALID_HANDLE")
        require(hasattr(library, f"{name.decode()}_run"), "NOT_FOUND")
        self._code[handle := next(self._handles)] = context, library, name.decode()
        return driver.CUfunction(handle)

    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared_bytes, stream, arguments, extra):
        context, library, name = self._code[int(function)]
        require(context == self.context, "INVALID_HANDLE")
        require(gx > 0 and 0 < gy < 65536 and 0 < bx <= 1024 and gz == by == bz == 1)
        run = host_kernels.bind(library, name, (gx, gy), bx, arguments)

        def run_blind_to_other_contexts():
            allocations = list(self.memory.values())
            foreign = [each.bytes for each in allocations if each.device or each.context not in (0, context)]
            for step in (run, lambda: None):
                for content in foreign:
                    np.invert(content, out=content)
                step()

        self.send(stream, run_blind_to_other_contexts)
