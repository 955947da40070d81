"""Frames in device memory, on a real GPU or on the double."""

from contextlib import contextmanager

import numpy as np

from siamedge.runtime.cuda.driver import Buffer, api, call


@contextmanager
def private_context():
    """What `pycuda.autoinit` makes."""
    parameters = [None] if api().CUDA_VERSION >= 13000 else []
    context = call("cuCtxCreate", *parameters, 0, call("cuDeviceGet", 0))
    try:
        yield int(context)
    finally:
        call("cuCtxDestroy", context)


class DeviceArray:
    """`view(pixels)` on the device, strides and all. It lives as long as `stream`, which uploads it.

    With `declare_stream`, the upload is left in flight, for the consumer to wait for.
    """

    def __init__(self, stream, pixels, view=lambda pixels: pixels, declare_stream=False):
        self._stream, self._declared = stream, declare_stream
        self._buffer = Buffer(stream, pixels.shape, pixels.dtype)
        shown = view(self._buffer.host)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": shown.shape,
            "typestr": shown.dtype.str,
            "data": (self._buffer.device + shown.ctypes.data - self._buffer.host.ctypes.data, False),
            "strides": None if shown.flags.c_contiguous else shown.strides,
            "stream": stream.handle if declare_stream else None,
        }
        self.set(pixels)

    def set(self, pixels):
        np.copyto(self._buffer.host, pixels)
        self._buffer.upload(len(pixels))
        if not self._declared:
            self._stream.wait()
