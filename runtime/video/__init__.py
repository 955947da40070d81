"""Video in and out: recordings, live sources, and what tracking them produces."""

from .live import LiveSource
from .recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Recording, read_frames, read_image
from .sources import open_source

__all__ = [
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "LiveSource",
    "Recording",
    "open_source",
    "read_frames",
    "read_image",
]
