"""The one crop that training, calibration and tracking share. It reads only the pixels that it samples."""

import cv2
import numpy as np

from .frames import MAX_SIDE, Frame
from .geometry import Color, Window

_TO_BGR = {
    "gray": cv2.COLOR_GRAY2BGR,
    "bgra": cv2.COLOR_BGRA2BGR,
    "rgb": cv2.COLOR_RGB2BGR,
    "rgba": cv2.COLOR_RGBA2BGR,
}
_PREFETCH_BELOW = 400 * 400  # px: of a larger window, most rows are not sampled
# (Y, U, V, 1) to BGR: BT.601 with limited range, as in OpenCV's own NV12 conversion.
YUV_TO_BGR = np.array(
    [
        [1.164, 2.018, 0.0, -1.164 * 16 - 2.018 * 128],
        [1.164, -0.391, -0.813, -1.164 * 16 + (0.391 + 0.813) * 128],
        [1.164, 0.0, 1.596, -1.164 * 16 - 1.596 * 128],
    ],
    np.float32,
)


def sampling_matrix(window: Window, size: int) -> np.ndarray:
    """The 2x3 map from a crop's pixel indices to the frame's."""
    step_x, step_y = window.width / size, window.height / size
    left = window.cx - (window.width - step_x + 1) / 2
    top = window.cy - (window.height - step_y + 1) / 2
    return np.array([[step_x, 0.0, left], [0.0, step_y, top]])


def warp(pixels: np.ndarray, matrix: np.ndarray, size: int, out: np.ndarray | None = None) -> np.ndarray:
    """Sample `pixels` bilinearly through `matrix`, repeating their edge."""
    if not pixels.flags.c_contiguous:
        # OpenCV may copy such an array whole, so it is given only the part that is sampled.
        corners = matrix @ [[0, 0, size, size], [0, size, 0, size], [1, 1, 1, 1]]
        start = np.floor(corners.min(1)).clip(0, np.subtract(pixels.shape[1::-1], 1)).astype(int)
        stop = np.maximum(corners.max(1).clip(max=MAX_SIDE).astype(int) + 2, start + 1)
        pixels, matrix = pixels[start[1] : stop[1], start[0] : stop[0]], matrix - np.outer(start, (0, 0, 1))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, (size, size), out, flags, cv2.BORDER_REPLICATE)


def stretch(counts: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    """Map 16-bit thermal counts to uint8, with `levels` as black and white."""
    black, white = levels
    gain = 255 / (white - black)
    return cv2.addWeighted(counts, gain, counts, 0, -black * gain, dtype=cv2.CV_8U)


def crop(frame: Frame, window: Window, size: int, out: np.ndarray | None = None) -> np.ndarray:
    """Return a window of a host frame as (size, size, 3) uint8 BGR, written into `out` if that is given."""
    matrix = sampling_matrix(window, size)
    if frame.pixel_format == "bgr":
        _prefetch(frame.pixels, window)
        out = warp(frame.pixels, matrix, size, out)
    elif frame.pixel_format == "nv12":
        luma = warp(frame.pixels[: frame.height], matrix, size)
        chroma_plane = frame.pixels[frame.height :].reshape(frame.height // 2, frame.width // 2, 2)
        halved = Window(window.cx / 2, window.cy / 2, window.width / 2, window.height / 2)
        chroma = warp(chroma_plane, sampling_matrix(halved, size), size)
        out = cv2.transform(cv2.merge([luma, chroma]), YUV_TO_BGR, out)
    else:
        patch = warp(frame.pixels, matrix, size)
        if frame.levels:
            patch = stretch(patch, window.levels or frame.levels)
        out = cv2.cvtColor(patch, _TO_BGR[frame.pixel_format], out)
    assert out is not None
    if window.fill is not None:
        _fill_outside(out, matrix, frame, window.fill)
    return out


def local_levels(frame: Frame, window: Window) -> tuple[float, float] | None:
    """Return the `Window.levels` that show this window's detail, or None unless the frame has 16 bits."""
    if not frame.levels:
        return None
    low, high = np.percentile(warp(frame.pixels, sampling_matrix(window, 64), 64), (1, 99)).tolist()
    headroom = max(0.3 * (high - low), 8.0)  # for what the target passes next
    return low - headroom, high + headroom


def _prefetch(pixels: np.ndarray, window: Window) -> None:
    """Read a byte of each cache line. A new frame is not in the cache, and a warp waits for one line at a time."""
    cx, cy, width, height = window[:4]
    if width * height < _PREFETCH_BELOW:
        rows = slice(max(int(cy - height / 2), 0), max(int(cy + height / 2), 0))
        pixels[rows, max(int(cx - width / 2), 0) : max(int(cx + width / 2), 0) : 64 // 3, 0].copy()


def _fill_outside(patch: np.ndarray, matrix: np.ndarray, frame: Frame, fill: Color) -> None:
    """Paint the samples that fall on no pixel of the frame."""
    xs, ys = matrix.diagonal()[:, None] * np.arange(len(patch)) + matrix[:, 2:] + 0.5
    color = np.rint(fill)
    patch[:, (xs < 0) | (xs >= frame.width)] = color
    patch[(ys < 0) | (ys >= frame.height)] = color
