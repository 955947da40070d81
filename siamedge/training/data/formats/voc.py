"""Pascal VOC's XML: in `Annotations`, or beside each image as LabelImg and Roboflow leave it."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from siamedge.datasets.documents import read_xml
from siamedge.runtime.geometry import Box

from ..sources import (
    Label,
    Picture,
    Skips,
    Source,
    count_strays,
    images_under,
    load,
    numbers,
    without_excluded,
)
from .canvas import canvas_of
from .masks import read_ids


def read_voc(source: Source, skips: Skips) -> Iterator[Picture]:
    root = Path(source.path)
    folder = _inner(root, "jpegimages", "images")
    annotations = source.labels_path if source.labels else _inner(root, "annotations")
    annotations = folder if annotations == root else annotations
    images = images_under(folder)
    flat = [Path(name.name) for name in images]  # images in folders may share one folder of labels
    count_strays(annotations, ".xml", images + flat, skips)
    for name in without_excluded(source, images, skips):
        places = (annotations / name.with_suffix(".xml"), annotations / f"{name.stem}.xml")
        if not (path := next(filter(Path.is_file, places), None)):
            skips["images with no label file"] += 1
            continue
        try:
            annotation = read_xml(path)
        except (OSError, ValueError):
            skips["unreadable label files"] += 1
            continue
        if (pixels := load(folder / name, skips)) is None:
            continue
        stated = numbers([annotation.findtext(f"size/{side}") for side in ("width", "height")], 2)
        if not (canvas := canvas_of(folder / name, pixels, stated, skips)):
            continue
        labels, ids_path = _labels(annotation, skips), root / "SegmentationObject" / f"{name.stem}.png"
        ids = read_ids(ids_path, skips) if ids_path.exists() else None
        if ids is not None and ids.shape[::-1] == canvas.size:
            labels = [Label(label.box, _instance(ids, label.box)) for label in labels]
        yield Picture(pixels, map(canvas.to_image, labels))


def _inner(root: Path, *names: str) -> Path:
    """The first folder of these names, in any case, or else the root."""
    folders = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    return next((folders[name] for name in names if name in folders), root)


def _labels(annotation: Element, skips: Skips) -> list[Label]:
    labels = []
    for node in [*annotation.iter("object"), *annotation.iter("part")]:
        if node.findtext("difficult", "").strip().lower() in ("1", "true"):
            skips["objects marked difficult"] += 1
            continue
        corners = [node.findtext(f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")]
        left, top, right, bottom = numbers(corners, 4)
        labels.append(Label((left - 1, top - 1, right - left + 1, bottom - top + 1)))  # one-based, inclusive
    return labels


def _instance(ids: np.ndarray, box: Box) -> np.ndarray | None:
    """The instance whose extent is this box, if there is one."""
    if not np.isfinite(box).all():
        return None
    x, y, w, h = (max(0, int(value)) for value in box)
    for one in filter(None, np.unique(ids[y : y + h : 3, x : x + w : 3])):
        # The outline takes a pixel or two from the object.
        mask = cv2.dilate((ids == one).astype(np.uint8), np.ones((3, 3), np.uint8))
        if np.abs(np.subtract(cv2.boundingRect(mask), box)).max() < 0.15 * min(w, h) + 3:
            return mask
    return None
