"""ROS's image messages as frames that the tracker takes: BGR, gray, or 16-bit counts."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from siamedge.datasets.pixels import to_8_bits

if TYPE_CHECKING:
    from sensor_msgs.msg import CompressedImage, Image

# OpenCV names a Bayer pattern by its second row, and ROS by its first.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
_PLANAR = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
# Each encoding's channels, bytes a channel, and conversion, if it needs one.
_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **dict.fromkeys(["mono8", "8UC1"], (1, 1, None)),
    **dict.fromkeys(["mono16", "16UC1"], (1, 2, None)),
    **dict.fromkeys(["bgr8", "8UC3"], (3, 1, None)),
    **dict.fromkeys(["bgra8", "8UC4"], (4, 1, None)),
    "rgb8": (3, 1, cv2.COLOR_RGB2BGR),
    "rgba8": (4, 1, cv2.COLOR_RGBA2BGR),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], (2, 1, cv2.COLOR_YUV2BGR_YUY2)),
    **dict.fromkeys(["yuv422", "uyvy"], (2, 1, cv2.COLOR_YUV2BGR_UYVY)),
    **{name: (1, 1, code) for name, code in _PLANAR.items()},
    **{f"{name}{8 * size}": (1, size, code) for name, code in _BAYER.items() for size in (1, 2)},
}


def from_raw(image: "Image") -> np.ndarray:
    """Raises ValueError for an unknown encoding, or data that does not fit the stated size."""
    if image.encoding not in _ENCODINGS:
        raise ValueError(f"the encoding must be one of {', '.join(_ENCODINGS)}; received {image.encoding!r}")
    channels, size, conversion = _ENCODINGS[image.encoding]
    rows, step, used = image.height, image.step, image.width * channels * size
    if image.encoding in _PLANAR:
        rows = rows * 3 // 2
        # A driver that keeps step * height equal to the length counts the color plane into the step.
        step = step * 2 // 3 if len(image.data) == step * image.height and step >= 1.5 * used else step
    if not 0 < used <= step or not 0 < rows * step <= len(image.data):
        raise ValueError(
            f"{len(image.data)} bytes with a step of {image.step} are no "
            f"{image.width}x{image.height} image in {image.encoding}"
        )
    pixels = np.frombuffer(image.data, np.uint8, rows * step).reshape(rows, step)[:, :used]
    if size == 2:
        pixels = pixels.view(">u2" if image.is_bigendian else "<u2").astype(np.uint16)
    return _convert(pixels.reshape(rows, -1, channels) if channels > 1 else pixels, conversion)


def from_compressed(image: "CompressedImage") -> np.ndarray:
    """JPEG, PNG or whatever else OpenCV decodes. Raises ValueError for the rest."""
    try:
        pixels = cv2.imdecode(np.frombuffer(image.data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise ValueError(f"an image in the format {image.format!r} cannot be decoded")
    # image_transport compresses a Bayer mosaic as gray, and begins the format with its encoding.
    return _convert(pixels, _BAYER.get(image.format[:10]) if pixels.ndim == 2 else None)


def _convert(pixels: np.ndarray, conversion: int | None) -> np.ndarray:
    if conversion is None:
        return pixels
    if pixels.dtype == np.uint16:  # a mosaic, of whose 16 bits a sensor fills an unstated number
        pixels = to_8_bits(pixels)[..., 0]
    try:
        return cv2.cvtColor(pixels, conversion)
    except cv2.error:
        raise ValueError(f"YUV needs even sides; received pixels of shape {pixels.shape}") from None
