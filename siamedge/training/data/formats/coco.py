"""COCO's JSON, with masks as polygons or run lengths."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_masks

from siamedge.datasets.documents import read_json

from ..sources import Label, Picture, Skips, Source, images_under, load, masked, numbers, without_excluded
from .canvas import Canvas, canvas_of


def read_coco(source: Source, skips: Skips) -> Iterator[Picture]:
    root, path = Path(source.path), source.labels_path
    index, objects = read_json(path), defaultdict(list)
    try:
        for annotation in index["annotations"]:
            if str(annotation.get("iscrowd") or 0).lower() in ("0", "0.0", "false"):
                objects[str(annotation["image_id"])].append(annotation)
            else:
                skips["crowds"] += 1
        images = [(Path(image["file_name"].replace("\\", "/")), image) for image in index["images"]]
        ids = {str(image["id"]) for _, image in images}
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a COCO annotation file ({type(error).__name__}: {error})") from None
    if len(ids) < len(images):
        raise ValueError(f"{path} gives several images one id, so their objects cannot be told apart")
    skips["objects of unlisted images"] += sum(len(own) for key, own in objects.items() if key not in ids)
    on_disk = set(images_under(root))
    images = [(_on_disk(name, on_disk), image) for name, image in images]
    kept = set(without_excluded(source, [name for name, _ in images], skips))
    for name, image in images:
        if name not in kept:
            continue
        if not (own := objects[str(image["id"])]):
            skips["images with no objects"] += 1
        elif (pixels := load(root / name, skips)) is not None:
            stated = numbers([image.get("width"), image.get("height")], 2)
            if canvas := canvas_of(root / name, pixels, stated, skips):
                yield Picture(pixels, map(partial(_label, canvas, skips), own))


def _on_disk(name: Path, on_disk: set[Path]) -> Path:
    """The longest end of the name that is there. Tools write the path that an image had on their machine."""
    ends = (Path(*name.parts[start:]) for start in range(len(name.parts)))
    return next((end for end in ends if end in on_disk), name)


def _label(canvas: Canvas, skips: Skips, annotation: dict[str, Any]) -> Label:
    try:
        mask = _mask(annotation.get("segmentation"), *canvas.size)
    except (ValueError, LookupError, TypeError, OverflowError):
        skips["broken masks, whose boxes are kept"] += 1
        mask = None
    x, y, w, h = numbers(annotation.get("bbox"), 4)
    return canvas.to_image(masked(mask) if mask is not None and np.isnan(x) else Label((x, y, w, h), mask))


def _mask(shapes: Any, width: int, height: int) -> np.ndarray | None:
    if not shapes:
        return None
    if isinstance(shapes, list):
        polygons = [np.array(one, float) for one in (shapes if isinstance(shapes[0], list) else [shapes])]
        polygons = [one for one in polygons if len(one) >= 6]  # four numbers would be taken for a box
        # pycocotools walks each edge a fifth of a pixel at a time, however long it is.
        if not polygons or not all((np.abs(one) < 4 * (width + height)).all() for one in polygons):
            raise ValueError("no polygon near the image")
        runs = coco_masks.merge(coco_masks.frPyObjects([one.tolist() for one in polygons], height, width))
    elif not 0 < shapes["size"][0] * shapes["size"][1] <= 4 * width * height:
        raise ValueError("a mask far larger than its image")
    elif isinstance(shapes["counts"], list):
        runs = coco_masks.frPyObjects(shapes, *shapes["size"])
    else:
        runs = shapes
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of its own use of NumPy 2
        mask = np.ascontiguousarray(coco_masks.decode(runs))
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
