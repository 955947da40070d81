"""Frames as cameras give them, checked and described without touching their pixels."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from .geometry import Window

ChannelOrder = Literal["bgr", "bgra", "rgb", "rgba", "nv12"]
PixelFormat = Literal["gray", "bgr", "bgra", "rgb", "rgba", "nv12"]

MAX_SIDE = 16384
_LEVEL_SAMPLES = 4096


class CudaArray(Protocol):
    """An array in GPU memory, as from CuPy, PyTorch or PyCUDA."""

    @property
    def __cuda_array_interface__(self) -> Mapping[str, Any]: ...


# uint8 of shape (height, width) or (height, width, 1, 3 or 4); or one channel of uint16 in host memory.
# Any dtype passes the type checker, since OpenCV's stubs do not say which one its functions return.
Image = NDArray[Any] | CudaArray


class Frame(NamedTuple):
    pixels: Any  # a NumPy array, or the caller's GPU array
    pixel_format: PixelFormat
    width: int
    height: int  # of the picture: an NV12 array has half as many rows again
    on_gpu: bool
    levels: tuple[float, float] | None  # 16-bit frames: the counts shown as black and as white

    @property
    def whole(self) -> Window:
        return Window(self.width / 2, self.height / 2, self.width, self.height)


def check_color(color: str) -> None:
    if color not in get_args(ChannelOrder):
        raise ValueError(f"color must be one of {', '.join(get_args(ChannelOrder))}; received {color!r}")


def describe_frame(pixels: Any, color: ChannelOrder = "bgr") -> Frame:
    """Return the `Frame` that describes an array. Raises ValueError if its shape or type is unsupported."""
    on_gpu = not isinstance(pixels, np.ndarray)
    if on_gpu:
        interface = getattr(pixels, "__cuda_array_interface__", None)
        if interface is None:
            received = "None, as from a failed read" if pixels is None else type(pixels).__name__
            raise ValueError(f"a frame must be a NumPy array or a CUDA array; received {received}")
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    else:
        shape, dtype = pixels.shape, pixels.dtype

    pixel_format = _pixel_format(shape, color)
    thermal = dtype == np.uint16 and pixel_format == "gray" and not on_gpu
    if dtype != np.uint8 and not thermal:
        raise ValueError(
            f"a frame must be uint8, or one channel of uint16 in host memory; received {dtype} of shape {shape}"
        )
    height, width = shape[0] * 2 // 3 if pixel_format == "nv12" else shape[0], shape[1]
    if min(width, height) < 8 or max(width, height) > MAX_SIDE:
        raise ValueError(f"a frame's sides must be 8 to {MAX_SIDE} px; received shape {shape}")
    return Frame(pixels, pixel_format, width, height, on_gpu, _levels(pixels) if thermal else None)


def _pixel_format(shape: tuple[int, ...], color: ChannelOrder) -> PixelFormat:
    channels = shape[2] if len(shape) == 3 else 1 if len(shape) == 2 else 0
    if color == "nv12":
        if channels != 1 or shape[0] % 3 or shape[1] % 2:
            raise ValueError(f"an NV12 frame has shape (height * 3 / 2, width), both even; received {shape}")
        return "nv12"
    if channels == 1:
        return "gray"
    if channels == 3:
        return "rgb" if color[0] == "r" else "bgr"
    if channels == 4:
        return "rgba" if color[0] == "r" else "bgra"
    raise ValueError(f"a frame has shape (height, width) or (height, width, 1, 3 or 4); received {shape}")


def sparse_grid(counts: np.ndarray, samples: int) -> np.ndarray:
    """Return a view of about this many evenly spread pixels of a one-channel frame."""
    step = math.ceil(math.sqrt(counts.size / samples))
    return counts[step // 2 :: step, step // 2 :: step]


def _levels(counts: np.ndarray) -> tuple[float, float]:
    """Percentiles of a sparse grid follow a sensor's drift, ignore hot pixels and cost the same at any size."""
    samples = np.sort(sparse_grid(counts, _LEVEL_SAMPLES), axis=None)
    outliers = len(samples) // 200
    low, high = float(samples[outliers]), float(samples[-1 - outliers])
    # The headroom keeps some detail in a small target that is hotter or colder than all the rest.
    headroom = max(0.1 * (high - low), 8.0)
    return low - headroom, high + headroom
