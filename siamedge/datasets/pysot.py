"""pysot's JSON, which holds a whole benchmark's truth and names each frame."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .documents import read_json
from .sequence import Layout, Sequence
from .truth import from_rows, hide, json_rows, unlabeled

# By the start of the file's name, which is also how pysot tells them apart.
_LAYOUTS: dict[str, Layout] = {
    "vot": "vot",
    "otb": "otb",
    "cvpr13": "otb",
    "uav123": "uav123",
    "uav20l": "uav123",
    "lasot": "lasot",
    "got": "got10k",
    "trackingnet": "trackingnet",
    "visdrone": "visdrone",
    "nfs": "plain",
}


def layout_named(name: str) -> Layout | None:
    """The layout of the benchmark that a file or folder is named after."""
    return next((layout for start, layout in _LAYOUTS.items() if name.lower().startswith(start)), None)


def read_pysot(path: Path) -> Iterator[Sequence]:
    videos = read_json(path)
    if not isinstance(videos, dict):
        raise ValueError(f"{path} is not pysot's JSON: expected an entry for each sequence")
    for name, video in videos.items():
        try:
            yield _sequence(path, name, video)
        except KeyError as error:
            raise ValueError(f"{path} is not pysot's JSON: {name} has no {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not pysot's JSON: {name} has {error}") from None


def _sequence(path: Path, name: str, video: dict[str, Any]) -> Sequence:
    if Path(name).name != name or name == "..":
        raise ValueError("a name that no file can have")
    rows = json_rows(video["gt_rect"])
    is_vot = "camera_motion" in video or any(len(row) == 8 for row in rows)
    layout = layout_named(path.name) or ("vot" if is_vot else "plain")
    source, names = _frames(path.parent, [image.replace("\\", "/") for image in video["img_names"]])
    size = (int(video["width"]), int(video["height"])) if "width" in video else None
    sequence = from_rows(name, layout, rows, path, source, stated_size=size, image_names=names)
    if len(rows) == 1 < len(names) and layout in ("got10k", "trackingnet"):
        return unlabeled(sequence, len(names))
    if len(rows) != len(names):
        raise ValueError(f"{len(rows)} rows for {len(names)} images")
    if layout == "lasot" and "absent" in video:
        if len(video["absent"]) != len(rows):
            raise ValueError(f"{len(video['absent'])} flags for {len(rows)} rows")
        return hide(sequence, np.array(video["absent"], int) == 0)  # despite its name, 1 is in view
    return sequence


def _frames(root: Path, names: list[str]) -> tuple[Path, list[str]]:
    """The frames' folder, and their names in it. The names leave out folders that the downloads have."""
    inner = Path(names[0]).parent
    both_targets = Path(re.sub(r"^([^/]+)[-.]\d(?=/|$)", r"\1", inner.as_posix()))  # OTB's Jogging-1
    places = [root / inner, root / inner / "color", root / "data_seq/UAV123" / inner, root / both_targets]
    source = next((place for place in places if (place / Path(names[0]).name).is_file()), places[0])
    prefix = names[0].removesuffix(Path(names[0]).name)
    if not all(name.startswith(prefix) for name in names):
        return root, names
    return source, [name.removeprefix(prefix) for name in names]
