"""Turn a decoder's frames into upright arrays."""

from fractions import Fraction

import cv2
import numpy as np
from av import VideoFrame
from av.filter import Graph

from .images import from_deep_color


class Converter:
    """Gives uint8 BGR, or uint16 counts for gray of more than 8 bits. Use one for each stream."""

    def __init__(self, first: VideoFrame) -> None:
        self._graph = Graph()
        self._conversion: tuple[object, ...] = ()
        self._has_color = False  # once color has been seen, a fade to black is not taken for counts
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        # A player shows the pixel (x, y) at (ax + cy, bx + dy).
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flip = {(True, False): 1, (False, True): 0, (True, True): -1}.get((across < 0, down < 0))

    def __call__(self, frame: VideoFrame) -> np.ndarray:
        picture = self._counts(frame) if frame.format.components[0].bits > 8 else None
        if picture is None:
            picture = self._convert(frame, "bgr24")
        if self._transposed:
            picture = cv2.transpose(picture)
        return np.ascontiguousarray(picture) if self._flip is None else cv2.flip(picture, self._flip)

    def _convert(self, frame: VideoFrame, pixel_format: str) -> np.ndarray:
        """A filter reuses the memory of frames that have been dropped. `reformat` does not, and is slower."""
        conversion = frame.width, frame.height, frame.format.name, pixel_format
        if conversion != self._conversion:
            self._graph, self._conversion = (graph := Graph()), conversion
            graph.link_nodes(
                graph.add_buffer(
                    width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
                ),
                graph.add("scale", "flags=bicubic"),  # as in OpenCV, so that both give the same pixels
                graph.add("format", pixel_format),
                graph.add("buffersink"),
            ).configure()
        self._graph.vpush(frame)
        return self._graph.vpull().to_ndarray()

    def _counts(self, frame: VideoFrame) -> np.ndarray | None:
        """None for a color picture."""
        layout, bits = frame.format, frame.format.components[0].bits
        if layout.name.startswith(("gray", "ya")):
            is_plain = layout.name.startswith("gray") and not layout.name.startswith(("grayf", "gray32"))
            return _plane(frame, 0).astype(np.uint16) if is_plain else self._convert(frame, "gray16le")
        if self._has_color:
            return None
        if layout.is_rgb:
            picture = from_deep_color(np.ascontiguousarray(self._convert(frame, "rgb48le")[..., ::-1]))
            counts = picture if picture.ndim == 2 else None
        elif layout.name.startswith("yuv"):
            is_gray = all((_plane(frame, index) == 1 << (bits - 1)).all() for index in (1, 2))
            counts = _plane(frame, 0).astype(np.uint16) if is_gray else None
        else:
            counts = None
        self._has_color = counts is None
        # A blank frame, as before a fade in, is no sign of a thermal camera.
        return counts if counts is not None and np.ptp(counts) else None


def _plane(frame: VideoFrame, index: int) -> np.ndarray:
    plane = frame.planes[index]
    words = np.frombuffer(memoryview(plane), ">u2" if frame.format.is_big_endian else "<u2")
    return words.reshape(plane.height, -1)[:, : plane.width]
