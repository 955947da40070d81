"""Crop frames that are already on the GPU, in step with the stream that produces them."""

import ctypes
import math
from typing import NamedTuple

from ..crop import YUV_TO_BGR, sampling_matrix
from ..frames import Frame
from ..geometry import Window
from .driver import CudaError, Stream, api, call, current, open_gpu
from .kernels import Kernel, Program

PROGRAM = Program("crop.cu", tuple(f"YUV_{i}={weight:.9e}f" for i, weight in enumerate(YUV_TO_BGR.flat)))
_THREADS = 128
_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2  # the same numbers in the array interface and in the driver
_BGR_CHANNELS = {
    "b": (0, 1, 2),
    "r": (2, 1, 0),
}  # by a pixel_format's first letter; the others have one channel


class Job(ctypes.Structure):
    """Mirrors Job in crop.cu."""

    _fields_ = (
        ("pixels", ctypes.c_uint64),
        ("strides", ctypes.c_int64 * 2),
        ("channel_offsets", ctypes.c_int64 * 3),
        ("size", ctypes.c_int32 * 2),
        ("is_nv12", ctypes.c_int32),
        ("has_fill", ctypes.c_int32),
        ("sampling", ctypes.c_float * 4),
        ("fill", ctypes.c_float * 3),
    )


class DeviceImage(NamedTuple):
    """Pixels that kernels on our stream may read."""

    address: int
    strides: tuple[int, ...]  # bytes between rows, columns and channels
    pixel_format: str
    width: int
    height: int
    producer: int | None = None  # the stream that the array declares, if it is in our context

    def job(self, window: Window, size: int) -> Job:
        (step_x, _, left), (_, step_y, top) = sampling_matrix(window, size).tolist()
        offsets = tuple(channel * self.strides[-1] for channel in _BGR_CHANNELS.get(self.pixel_format[0], ()))
        flags = self.pixel_format == "nv12", window.fill is not None
        sampling, fill = (step_x, left, step_y, top), tuple(window.fill or ())
        return Job(self.address, self.strides[:2], offsets, (self.width, self.height), *flags, sampling, fill)


class Cropper:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._event = stream.event()
        self._batch_kernel = Kernel(PROGRAM, "crop_batch", _THREADS)
        self._single_kernel = Kernel(PROGRAM, "crop_one", _THREADS)
        self._copy_address = self._copy_size = 0

    def borrow(self, frame: Frame) -> DeviceImage:
        """Make the frame readable by whatever is sent to our stream next."""
        interface = frame.pixels.__cuda_array_interface__
        address, shape, declared = int(interface["data"][0]), interface["shape"], interface.get("stream")
        if interface.get("mask") is not None or declared == 0:
            raise ValueError(
                "a CUDA frame may have neither a mask nor stream 0; its interface has one of them"
            )
        strides = tuple(interface.get("strides") or (math.prod(shape[i + 1 :]) for i in range(len(shape))))
        ours, owner = open_gpu().context, _owning_context(address)

        # Torch declares no stream, and works on the default one unless told otherwise.
        producer = declared or _LEGACY_STREAM
        context = owner if producer <= _PER_THREAD_STREAM else int(call("cuStreamGetCtx", producer))
        if context == ours:
            self._order(producer, self._stream.handle)
        else:  # our event cannot be recorded there
            with current(context):
                call("cuStreamSynchronize", producer)
        try:
            address = _pointer_attribute("DEVICE_POINTER", address)
        except CudaError:
            address = self._copy_from(owner, address, shape, strides)
        shared = declared if context == ours else None
        return DeviceImage(address, strides, frame.pixel_format, frame.width, frame.height, shared)

    def give_back(self, image: DeviceImage) -> None:
        """Keep the producer from overwriting a frame before what is on our stream has read it."""
        if image.producer is None:
            self._stream.wait()
        else:
            self._order(self._stream.handle, image.producer)

    def crop_one(self, image: DeviceImage, window: Window, size: int, destination: int) -> None:
        arguments = image.job(window, size), ctypes.c_void_p(destination), ctypes.c_int(size)
        self._single_kernel.launch((math.ceil(size * size / _THREADS), 1), self._stream.handle, *arguments)

    def crop_batch(self, jobs: int, count: int, size: int, destination: int) -> None:
        arguments = ctypes.c_void_p(jobs), ctypes.c_void_p(destination), ctypes.c_int(size)
        self._batch_kernel.launch((math.ceil(size * size / _THREADS), count), self._stream.handle, *arguments)

    def _order(self, earlier: int, later: int) -> None:
        call("cuEventRecord", self._event, earlier)
        call("cuStreamWaitEvent", later, self._event, 0)

    def _copy_from(self, owner: int, address: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
        """Copy a frame from a context that ours cannot read, device to device, and return its new address."""
        spans = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        before, size = -sum(span for span in spans if span < 0), sum(map(abs, spans)) + 1
        if size > self._copy_size:
            self._copy_size = max(size, 2 * self._copy_size)  # outgrown buffers stay until the stream closes
            self._copy_address = self._stream.allocate(self._copy_size)
        destination = self._copy_address, open_gpu().context
        call("cuMemcpyPeerAsync", *destination, address - before, owner, size, self._stream.handle)
        return self._copy_address + before


def _pointer_attribute(name: str, address: int) -> int:
    attribute = getattr(api().CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    return int(call("cuPointerGetAttribute", attribute, address))


def _owning_context(address: int) -> int:
    try:
        if owner := _pointer_attribute("CONTEXT", address):
            return owner
        device = _pointer_attribute("DEVICE_ORDINAL", address)  # memory from a pool belongs to no context
    except CudaError:
        raise ValueError(f"a CUDA frame's data must be GPU memory; received address {address:#x}") from None
    if device:
        raise ValueError(
            f"the frame is on GPU {device}, and the tracker on GPU 0; choose one with CUDA_VISIBLE_DEVICES"
        )
    return open_gpu().context
