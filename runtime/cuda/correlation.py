"""Our depthwise correlation kernel, specialized for one shape and type."""

import ctypes
import math
from typing import NamedTuple

from .kernels import Kernel, Program

_STRIP = 4
_WARP = 32
_MAX_THREADS = 256


class Geometry(NamedTuple):
    pad: int
    channels: int
    kernel_size: int
    feature_size: int

    @property
    def output_size(self) -> int:
        return self.feature_size + 2 * self.pad - self.kernel_size + 1

    @property
    def threads(self) -> int:
        strips = self.output_size * math.ceil(self.output_size / _STRIP)
        return min(math.ceil(strips / _WARP) * _WARP, _MAX_THREADS)

    def program(self, half: bool) -> Program:
        sizes = f"FEATURE_SIZE={self.feature_size}", f"KERNEL_SIZE={self.kernel_size}", f"PAD={self.pad}"
        tuning = f"THREADS={self.threads}", f"STRIP={_STRIP}"
        return Program("correlation.cu", (*sizes, *tuning, f"HALF={half:d}"))


class CorrelationKernel:
    def __init__(self, geometry: Geometry, half: bool) -> None:
        self._kernel = Kernel(geometry.program(half), "correlate", geometry.threads)
        self._channels = geometry.channels

    def launch(self, batch: int, stream: int, features: int, kernels: int, output: int) -> None:
        """Launch the kernel. The last three arguments are device addresses of contiguous NCHW tensors."""
        addresses = map(ctypes.c_void_p, (features, kernels, output))
        self._kernel.launch((batch * self._channels, 1), stream, *addresses)
