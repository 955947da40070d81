"""Readers that turn each labeled format into pictures with objects."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from siamedge.datasets import Sequence, read_dataset
from siamedge.runtime.geometry import Box
from siamedge.runtime.video import IMAGE_SUFFIXES

from .silhouette import PERSON_SIZE, person_mask

_MIN_VISIBILITY = 0.6
_VOC_OUTLINE = (192, 224, 224)  # the BGR color that VOC draws around each instance


@dataclass(frozen=True)
class Source:
    """One data set of a recipe."""

    format: str  # a key of READERS
    path: str
    labels: str = ""  # COCO's JSON file, or the folder of YOLO labels or of masks
    weight: float = 1.0
    max_side: int = 640  # px; larger stills are shrunk
    frames_per_clip: int = 64
    exclude: list[str] = field(default_factory=list)  # names of clips or folders to leave out
    clips: bool = False  # masks: each folder is one object's video
    max_gap: int = 10_000  # stored frames between a pair's views, where the recipe's limit is too long


class Label(NamedTuple):
    box: Box
    mask: np.ndarray | None = None  # uint8, of the picture's size


class Picture(NamedTuple):
    pixels: np.ndarray
    labels: list[Label]
    clip: str | None = None  # pictures of one clip come in order, and show the same one object


Skips = Counter[str]


def files_under(folder: Path) -> list[Path]:
    """Return all files under a folder, sorted. Links are followed, since splits are often made of them."""
    return sorted(
        Path(place, name) for place, _, names in os.walk(folder, followlinks=True) for name in names
    )


def _images(source: Source, folder: Path) -> list[Path]:
    paths = (path for path in files_under(folder) if path.suffix.lower() in IMAGE_SUFFIXES)
    return [path for path in paths if not set(path.relative_to(folder).parts) & set(source.exclude)]


def _load(
    path: Path, skips: Skips, flags: int = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
) -> np.ndarray | None:
    pixels = cv2.imread(str(path), flags) if path.is_file() else None
    if pixels is None:
        skips["unreadable images"] += 1
    return pixels


def _masked(mask: np.ndarray) -> Label:
    x, y, w, h = cv2.boundingRect(mask)
    return Label((x, y, w, h), mask)


def _labels_path(source: Source) -> Path:
    if not source.labels or not Path(source.labels).exists():
        raise ValueError(
            f"the {source.format} source {source.path} needs `labels`; {source.labels!r} is missing"
        )
    return Path(source.labels)


def read_videos(source: Source, skips: Skips) -> Iterator[Picture]:
    for sequence in read_dataset(Path(source.path)):
        if sequence.name in source.exclude:
            continue
        if sequence.people:
            yield from _read_people(sequence, source, skips)
            continue
        visible = np.flatnonzero(np.isfinite(sequence.boxes).all(1))
        skips["empty or broken boxes"] += len(sequence.boxes) - len(visible)
        spread = np.linspace(0, len(visible) - 1, min(source.frames_per_clip, len(visible)))
        chosen = set(visible[spread.astype(int)].tolist())
        if sequence.frame_paths is None:
            frames = ((index, frame) for index, frame in enumerate(sequence.frames()) if index in chosen)
        else:
            loaded = ((index, _load(sequence.frame_paths[index], skips)) for index in sorted(chosen))
            frames = ((index, frame) for index, frame in loaded if frame is not None)
        for index, frame in frames:
            yield Picture(frame, [Label(tuple(sequence.boxes[index]))], sequence.name)


def _read_people(sequence: Sequence, source: Source, skips: Skips) -> Iterator[Picture]:
    """Each of MOTChallenge's pedestrians is one clip, of the frames in which most of them is in view."""
    people, paths = sequence.people, sequence.frame_paths
    assert people and paths
    in_view = people.counted & (people.visibility > _MIN_VISIBILITY)
    for person, boxes, shown in zip(people.ids, people.boxes, in_view, strict=True):
        frames = np.flatnonzero(shown)
        for index in frames[:: math.ceil(len(frames) / source.frames_per_clip) or 1]:
            if (pixels := _load(paths[index], skips)) is not None:
                yield Picture(pixels, [Label(tuple(boxes[index]))], f"{sequence.name}/{person}")


def read_reid(source: Source, skips: Skips) -> Iterator[Picture]:
    """Crops of standing people, named as in Market-1501: the identity comes before the first underscore."""
    for path in _images(source, Path(source.path)):
        if (pixels := _load(path, skips, cv2.IMREAD_COLOR)) is not None:
            pixels = cv2.resize(pixels, PERSON_SIZE, interpolation=cv2.INTER_AREA)
            yield Picture(pixels, [_masked(person_mask(pixels))], path.name.partition("_")[0])


def read_masks(source: Source, skips: Skips) -> Iterator[Picture]:
    root, masks = Path(source.path), _labels_path(source)
    for path in _images(source, root):
        pixels = _load(path, skips)
        mask = _load(masks / path.relative_to(root).with_suffix(".png"), skips, cv2.IMREAD_GRAYSCALE)
        if pixels is None or mask is None:
            continue
        if mask.shape != pixels.shape[:2]:
            skips["masks of another size than their image"] += 1
            continue
        mask = (mask > mask.max() // 2).astype(np.uint8)
        if not source.clips and mask.any():
            # A saliency mask may cover several objects; a box around them all would be no object's.
            _, regions, statistics, _ = cv2.connectedComponentsWithStats(mask)
            mask = (regions == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()).astype(np.uint8)
        yield Picture(pixels, [_masked(mask)], str(path.parent) if source.clips else None)


def read_voc(source: Source, skips: Skips) -> Iterator[Picture]:
    root = Path(source.path)
    for path in _images(source, root / "JPEGImages"):
        try:
            annotation = ElementTree.parse(root / "Annotations" / f"{path.stem}.xml")
        except (OSError, ElementTree.ParseError):
            skips["unreadable label files"] += 1
            continue
        if (pixels := _load(path, skips)) is None:
            continue
        labels = []
        for node in [*annotation.iter("object"), *annotation.iter("part")]:
            if node.findtext("difficult", "").strip() == "1":
                continue
            corners = [node.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax")]
            left, top, right, bottom = _numbers(corners, 4)
            # VOC's corners are one-based and inclusive.
            labels.append(Label((left - 1, top - 1, right - left + 1, bottom - top + 1)))
        instances_path = root / "SegmentationObject" / f"{path.stem}.png"
        instances = _load(instances_path, skips, cv2.IMREAD_COLOR) if instances_path.exists() else None
        if instances is not None and instances.shape[:2] == pixels.shape[:2]:
            labels = [Label(label.box, _voc_instance(instances, label.box)) for label in labels]
        yield Picture(pixels, labels)


def _voc_instance(instances: np.ndarray, box: Box) -> np.ndarray | None:
    """The instance whose extent is this box, if there is one."""
    if not np.isfinite(box).all():
        return None
    x, y, w, h = (max(0, int(value)) for value in box)
    for color in set(map(tuple, instances[y : y + h : 3, x : x + w : 3].reshape(-1, 3).tolist())):
        if color not in ((0, 0, 0), _VOC_OUTLINE):
            # The outline takes a pixel or two from the object.
            mask = cv2.dilate(cv2.inRange(instances, color, color), np.ones((3, 3), np.uint8)) // 255
            if np.abs(np.subtract(cv2.boundingRect(mask), box)).max() < 0.15 * min(w, h) + 3:
                return mask
    return None


def read_coco(source: Source, skips: Skips) -> Iterator[Picture]:
    path = _labels_path(source)
    try:
        index = json.loads(path.read_bytes())
        annotations = defaultdict(list)
        for annotation in index["annotations"]:
            if not int(annotation.get("iscrowd") or 0):
                annotations[str(annotation["image_id"])].append(annotation)
        images = [(image["file_name"], annotations[str(image["id"])]) for image in index["images"]]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a COCO annotation file ({type(error).__name__}: {error})") from None
    for name, objects in images:
        if not objects or (pixels := _load(Path(source.path) / name, skips)) is None:
            continue
        labels = []
        for annotation in objects:
            polygons, mask = annotation.get("segmentation"), None
            if isinstance(polygons, list) and len(polygons) == 1 and len(polygons[0]) >= 6:
                outline = np.rint(np.array(polygons[0], float).reshape(-1, 2) - 0.5).astype(np.int32)
                mask = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [outline], 1)
            x, y, w, h = _numbers(annotation.get("bbox") or [], 4)
            labels.append(Label((x, y, w, h), mask))
        yield Picture(pixels, labels)


def read_yolo(source: Source, skips: Skips) -> Iterator[Picture]:
    root, folder = Path(source.path), _labels_path(source)
    for path in _images(source, root):
        label_path = folder / path.relative_to(root).with_suffix(".txt")
        if not label_path.exists() or (pixels := _load(path, skips)) is None:
            continue
        try:
            lines = label_path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise ValueError(f"{label_path} is not UTF-8 text; save it as UTF-8") from None
        rows = [line.split()[1:] for line in lines if line.strip()]
        yield Picture(pixels, [_yolo_label(row, pixels.shape[:2]) for row in rows])


def _yolo_label(row: list[str], shape: tuple[int, ...]) -> Label:
    """A row after its class: center and size (then perhaps a confidence), or an outline, as shares of the image."""
    outlined = len(row) >= 6 and len(row) % 2 == 0
    points = np.reshape(_numbers(row, len(row)) if outlined else _numbers(row[:4], 4), (-1, 2))
    if not (np.abs(points - 0.5) < 1).all():
        return Label((np.nan,) * 4)
    points = points * shape[::-1]
    if outlined:
        return _masked(cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(points - 0.5).astype(np.int32)], 1))
    (cx, cy), (w, h) = points
    return Label((cx - w / 2, cy - h / 2, w, h))


def _numbers(values: list, count: int) -> list[float]:
    """NaNs for anything but `count` numbers, so that the store counts the box as broken."""
    try:
        return [float(value) for value in values] if len(values) == count else [np.nan] * count
    except (ValueError, TypeError):
        return [np.nan] * count


READERS: dict[str, Callable[[Source, Skips], Iterator[Picture]]] = {
    "video": read_videos,
    "mot": read_videos,
    "reid": read_reid,
    "masks": read_masks,
    "voc": read_voc,
    "coco": read_coco,
    "yolo": read_yolo,
}
