"""CVAT's XML for video. Each track is a sequence, from the first frame that shows it to the task's last."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from siamedge.runtime.video.recording import IMAGE_SUFFIXES, list_files

from .documents import read_xml
from .mot import check_cells
from .sequence import Sequence
from .truth import find_footage
from .walk import some

_log = logging.getLogger(__name__)


def is_cvat(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<annotations" in file.read(1024)  # Pascal VOC's root is <annotation>


def read_cvat(path: Path, name: str) -> Iterator[Sequence]:
    root = read_xml(path)
    tracks = root.findall("track")
    if not tracks:
        raise ValueError(f"{path} has no tracks; draw with Track, and export as CVAT for video")
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise ValueError(f"{path} is a project of several videos; export each task by itself")
    source = find_footage(path.parent, Path(root.findtext("meta//source") or path.stem).stem)
    try:
        frames, size = _frames(root), _size(root)
        check_cells(len(tracks), len(frames))
        boxes = {track.get("id", str(index)): _boxes(track, frames) for index, track in enumerate(tracks)}
    except KeyError as error:
        raise ValueError(f"{path}: a shape has no {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    # An export's own images are only the task's frames; a video has them all.
    is_cut = source.is_dir() and len(list_files(source, IMAGE_SUFFIXES)) == len(frames)
    places = range(len(frames)) if is_cut else frames
    if empty := [key for key, own in boxes.items() if np.isnan(own).all()]:
        _log.warning("%s: left out tracks with no box or polygon in view: %s", path, some(empty))
    for key in (key for key in boxes if key not in empty):
        first = int(np.isfinite(boxes[key][:, 0]).argmax())
        yield Sequence(
            name if len(boxes) == 1 else f"{name}-{re.sub(r'[^0-9A-Za-z]', '', key)}",
            "cvat",
            boxes[key][first:],
            path,
            source,
            first_frame=places[first],
            step=places.step,
            stated_size=size,
        )


def _frames(root: Element) -> range:
    """The task's frames, by their numbers in the video."""
    last = root.findtext("meta//stop_frame")
    if not last:
        last = str(max((int(shape.attrib["frame"]) for shape in root.iterfind("track/*[@frame]")), default=0))
    step = re.search(r"step\s*=\s*([1-9]\d*)", root.findtext("meta//frame_filter") or "")
    return range(int(root.findtext("meta//start_frame") or 0), int(last) + 1, int(step[1]) if step else 1)


def _size(root: Element) -> tuple[int, int] | None:
    width, height = (root.findtext(f"meta//original_size/{side}") for side in ("width", "height"))
    return (int(width), int(height)) if width and height else None


def _boxes(track: Element, frames: range) -> np.ndarray:
    """(N, 4). As in CVAT, a shape moves evenly to the next one, and lasts until one is `outside`."""
    shapes = {int(shape.attrib["frame"]): shape for shape in track if shape.tag in ("box", "polygon")}
    if not shapes:
        return np.full((len(frames), 4), np.nan)
    numbers = sorted(shapes)
    shown = np.array([shapes[number].get("outside") != "1" for number in numbers])
    if strays := [
        number for number, seen in zip(numbers, shown, strict=True) if seen and number not in frames
    ]:
        raise ValueError(f"frame {strays[0]} is not among the task's, {frames.start} to {frames.stop - 1}")
    keys = np.array([_box(shapes[number]) for number in numbers])
    if not np.isfinite(keys).all():
        raise ValueError(f"track {track.get('id')} has a coordinate that is not finite")
    boxes = np.column_stack([np.interp(frames, numbers, column) for column in keys.T])
    latest = np.searchsorted(numbers, frames, "right") - 1
    boxes[(latest < 0) | ~shown[latest] | (boxes[:, 2:] <= 0).any(1)] = np.nan
    return boxes


def _box(shape: Element) -> np.ndarray:
    """The upright box around a polygon, or around a box that may be rotated."""
    if shape.tag == "polygon":
        points = np.array([point.split(",") for point in shape.attrib["points"].split(";")], float)
        return np.append(points.min(0), np.ptp(points, axis=0))
    low, high = np.reshape([float(shape.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr")], (2, 2))
    angle = np.radians(float(shape.get("rotation", 0)))
    size = (high - low) * abs(np.cos(angle)) + (high - low)[::-1] * abs(np.sin(angle))
    return np.append((low + high - size) / 2, size)
