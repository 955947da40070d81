"""Read an image file, upright and with its thermal counts, after checking what its header states."""

import io
import logging
import struct
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..frames import MAX_SIDE

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

MAX_PIXELS = 2**27  # four times 8K video
MAX_IMAGE_BYTES = 2**30

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "JPEG2000", "AVIF")
_NARROW_RANGE = 4096  # counts, of which 8 bits would keep 16 levels
_END_OF_JPEG = b"\xff\xd9"

_log = logging.getLogger(__name__)


class DamagedImageError(ValueError):
    """A file holds no whole picture."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)

    def __str__(self) -> str:
        return f"{self.args[0]} cannot be decoded: it is damaged, or not an image"


def check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise ValueError(
            f"{path} is {width}x{height} px; the limits are {MAX_SIDE} px a side and {MAX_PIXELS:,} px in all"
        )


def read_image(path: Path) -> np.ndarray:
    """Read an image as uint8 BGR, or as uint16 if it holds 16-bit counts, turned as its EXIF tag says.

    Raises ValueError if it is damaged or too large.
    """
    path = Path(path)
    if (length := path.stat().st_size) > MAX_IMAGE_BYTES:
        raise ValueError(f"{path} has {length:,} bytes; the limit for an image is {MAX_IMAGE_BYTES:,}")
    encoded = path.read_bytes()
    if (header := _read_header(encoded)) is None:
        raise DamagedImageError(path)
    check_size(path, *header.size)
    try:
        if header.format == "JPEG" and not encoded.endswith(_END_OF_JPEG):
            header.load()  # raises if it is cut short, where some versions of OpenCV fill in gray
        # Pillow would drop the low byte of 16-bit color.
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except (cv2.error, OSError):
        image = None
    if image is None:
        raise DamagedImageError(path)
    if getattr(header, "is_animated", False):
        _log.warning("%s holds several pictures; only the first is read", path)
    if image.dtype == np.uint8 and image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    return from_deep_color(image) if image.dtype == np.uint16 and image.ndim == 3 else image


def from_deep_color(bgr: np.ndarray) -> np.ndarray:
    """16-bit BGR as one channel of counts if it is gray or if 8 bits would flatten it, and else as uint8."""
    if np.ptp(bgr) < _NARROW_RANGE or (bgr[..., 1:] == bgr[..., :1]).all():
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    return (bgr >> 8).astype(np.uint8)


def _read_header(encoded: bytes) -> "ImageFile | None":
    """`Image.open` has a limit of its own, which only a global setting lifts, so its readers are called here."""
    from PIL import Image

    Image.init()
    for reader, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if accepts and accepts(encoded[:16]):
            with suppress(
                SyntaxError, OSError, ValueError, RuntimeError, struct.error, Image.DecompressionBombError
            ):
                return reader(io.BytesIO(encoded), "")
    return None
