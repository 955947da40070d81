"""A PNG for each image: one soft or binary mask, or an id or color for each object."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..sources import (
    BROKEN,
    Label,
    Picture,
    Skips,
    Source,
    count_strays,
    images_under,
    load,
    masked,
    without_excluded,
)
from .canvas import canvas_of

_VOID = 255  # the id of outlines and of what is not labeled
_VOID_COLOR = 0xE0E0C0
_MAX_OBJECTS = 1000
_SMALL_IDS = 32


def read_masks(source: Source, skips: Skips) -> Iterator[Picture]:
    root, folder = Path(source.path), source.labels_path
    images = images_under(root)
    count_strays(folder, ".png", images, skips)
    for name in without_excluded(source, images, skips):
        if not (mask_path := folder / name.with_suffix(".png")).exists():
            skips["images with no label file"] += 1
            continue
        if (pixels := load(root / name, skips)) is None or (ids := read_ids(mask_path, skips)) is None:
            continue
        if not (canvas := canvas_of(root / name, pixels, list(ids.shape[::-1]), skips)):
            continue
        objects = np.unique(ids[ids > 0]).tolist()
        if not objects:
            yield Picture(pixels, [BROKEN])
        elif source.clips:
            for one, label in zip(objects, _labels(ids, objects), strict=True):
                yield Picture(pixels, [canvas.to_image(label)], f"{name.parent}/{one}")
        elif len(objects) == 1:
            yield Picture(pixels, [canvas.to_image(_largest_region(ids > 0, skips))])
        else:
            yield Picture(pixels, map(canvas.to_image, _labels(ids, objects)))


def _labels(ids: np.ndarray, objects: list[int]) -> Iterator[Label]:
    return (masked((ids == one).astype(np.uint8)) for one in objects)


def _largest_region(mask: np.ndarray, skips: Skips) -> Label:
    """A saliency mask may cover several objects; a box around them all would be no object's."""
    count, regions, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    skips["lesser regions of binary masks"] += count - 2
    return masked((regions == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()).astype(np.uint8))


def read_ids(path: Path, skips: Skips) -> np.ndarray | None:
    """Each pixel's object, with 0 for none. None, and counted, if the file is no mask."""
    try:
        with Image.open(path) as file:
            ids = _ids(ImageOps.exif_transpose(file) or file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        skips["unreadable label files"] += 1
        return None
    if ids.max() > _MAX_OBJECTS and len(np.unique(ids)) > _MAX_OBJECTS:
        skips[f"masks of over {_MAX_OBJECTS} colors"] += 1
        return None
    return ids


def _ids(image: Image.Image) -> np.ndarray:
    if image.mode == "L" or image.mode.startswith("I"):
        return _gray_ids(np.asarray(image))
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")).astype(np.int32), 2, 0)
    if image.mode != "P" and np.ptp(alpha) and not np.ptp((red + green + blue)[alpha > 0]):
        return _gray_ids(alpha)  # one paint on a clear sheet
    if ((red == green) & (red == blue)).all():
        return _gray_ids(red)
    if image.mode == "P":
        return np.where(np.asarray(image) == _VOID, 0, np.asarray(image))
    colors = red << 16 | green << 8 | blue
    return np.where((colors == _VOID_COLOR) | (alpha == 0), 0, colors)


def _gray_ids(levels: np.ndarray) -> np.ndarray:
    """Gray levels are ids if they are small, or if each fills an area. Otherwise they are a soft edge."""
    present = np.unique(levels[levels > 0])
    others = present[present != _VOID]
    if not len(others):
        return levels
    patch, floats = np.ones((3, 3), np.uint8), levels.astype(np.float32)
    solid = np.isin(present, levels[cv2.erode(floats, patch) == cv2.dilate(floats, patch)])
    if present.max() <= _SMALL_IDS:
        return levels
    if others.max() <= _SMALL_IDS and solid[:-1].all():
        return np.where(levels == _VOID, 0, levels)
    if solid.mean() > 0.75 and np.diff(present, prepend=0).max() > 1 and len(present) <= _SMALL_IDS:
        return levels
    if solid.mean() > 0.9 and present.max() < _VOID:  # a crowd, numbered from 1
        return levels
    return np.where(levels > present.max() // 2, _VOID, 0)
