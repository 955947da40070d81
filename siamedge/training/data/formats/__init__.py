"""Readers that turn each labeled format into pictures with objects, and count what they leave out."""

from collections.abc import Callable, Iterator

from ..sources import Picture, Skips, Source
from .coco import read_coco
from .masks import read_masks
from .tracks import read_reid, read_videos
from .voc import read_voc
from .yolo import read_yolo

READERS: dict[str, Callable[[Source, Skips], Iterator[Picture]]] = {
    "video": read_videos,
    "mot": read_videos,
    "reid": read_reid,
    "masks": read_masks,
    "voc": read_voc,
    "coco": read_coco,
    "yolo": read_yolo,
}
