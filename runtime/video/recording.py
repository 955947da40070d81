"""Frames from a video file or a folder of images: every one of them, in order."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv", ".flv"}

_GRAY_16_BIT = {b"Y1\x00\x10", b"\x10\x001Y", b"Y16 "}  # FFmpeg's two byte orders, and V4L2's name


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts 2.jpg before 10.jpg."""
    parts = re.split(r"([0-9]+)", path.as_posix().casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The folder's files of these types in natural order, without hidden ones."""
    paths = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.name[0] != ".")
    return sorted(paths, key=natural_order)


def read_image(path: Path) -> np.ndarray:
    """Read an image as uint8 BGR, or as uint16 if it is 16-bit gray. Raises ValueError if it is damaged."""
    encoded = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise ValueError(f"{path} cannot be decoded: it is damaged, or not an image")
    if image.dtype == np.uint8 and image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    if image.dtype == np.uint16 and image.ndim == 3:
        return (image >> 8).astype(np.uint8)
    return image


def keep_16_bits(capture: cv2.VideoCapture) -> None:
    """Stop OpenCV from flattening a thermal source's narrow range of counts to 8 bits."""
    codes = (_code(capture, key) for key in (cv2.CAP_PROP_CODEC_PIXEL_FORMAT, cv2.CAP_PROP_FOURCC))
    if _GRAY_16_BIT.intersection(codes):
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)


def _code(capture: cv2.VideoCapture, key: int) -> bytes:
    return (int(capture.get(key)) % 2**32).to_bytes(4, "little")


class Recording:
    """A video file or a folder of images. Iterating gives (seconds from the start, frame)."""

    def __init__(self, path: str | os.PathLike[str], folder_fps: float = 30.0) -> None:
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on ~draft.mp4)
        self.images = list_files(self.path, IMAGE_SUFFIXES) if self.path.is_dir() else []
        self.fps = folder_fps
        self.length = len(self.images)  # of a video: what its header claims, or 0
        if not self.path.is_dir():
            capture = self._open()
            self.fps = fps if 0 < (fps := capture.get(cv2.CAP_PROP_FPS)) <= 10_000 else folder_fps
            self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
            capture.release()
        elif not self.images:
            videos = list_files(self.path, VIDEO_SUFFIXES)
            advice = f"; for a video, name its file: {videos[0]}" if videos else ""
            raise ValueError(f"{self.path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}){advice}")

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        if self.images:
            yield from ((index / self.fps, read_image(path)) for index, path in enumerate(self.images))
            return
        capture, seconds = self._open(), None
        try:
            while (frame := capture.read()[1]) is not None:
                stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                # Raw streams carry no time stamps.
                seconds = stamp if seconds is None or stamp > seconds else seconds + 1 / self.fps
                yield seconds, frame
        finally:
            capture.release()
        if seconds is None:
            raise ValueError(f"{self.path} holds no frame that OpenCV can decode")

    def _open(self) -> cv2.VideoCapture:
        self.path.open("rb").close()  # for the system's own word on a missing or forbidden file
        # An absolute path cannot be mistaken for a protocol. FFmpeg would play a text file as ANSI art.
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        if not capture.isOpened() or _code(capture, cv2.CAP_PROP_FOURCC) == b"ansi":
            raise ValueError(f"{self.path} cannot be decoded: it is damaged, or not a video")
        keep_16_bits(capture)
        return capture


def read_frames(path: str | os.PathLike[str]) -> Iterator[np.ndarray]:
    """Yield the frames of a video file or a folder of images: uint8 BGR, or uint16 for 16-bit gray."""
    return (frame for _, frame in Recording(path))
