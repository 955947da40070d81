"""A recipe's data set, and what the readers of its formats share."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from siamedge.datasets.walk import files_under
from siamedge.runtime.geometry import Box
from siamedge.runtime.video import IMAGE_SUFFIXES, read_image

_RANGES = {
    "weight": (1e-9, 1e9),
    "max_side": (16, 8192),
    "frames_per_clip": (1, 10**6),
    "max_gap": (0, 10**6),
}


@dataclass(frozen=True)
class Source:
    """One data set of a recipe."""

    format: str  # a key of READERS
    path: str
    labels: str = ""  # COCO's JSON file, or the folder of YOLO labels, of VOC's XML or of masks
    weight: float = 1.0
    max_side: int = 640  # px; larger stills are shrunk
    frames_per_clip: int = 64
    exclude: list[str] = field(default_factory=list)  # names of clips, folders or images to leave out
    exclude_if_present: list[str] = field(default_factory=list)  # the same, but these need not exist
    clips: bool = False  # masks: each folder is a video
    max_gap: int = 10_000  # stored frames between a pair's views, where the recipe's limit is too long
    rows: Literal["auto", "boxes", "outlines"] = "auto"  # yolo: what rows of over five numbers hold

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                span = f"above 0 and up to {high:g}" if name == "weight" else f"from {low} to {high:,}"
                raise ValueError(f"a source's `{name}` must be {span}; received {value}")

    def excludes(self, *names: str) -> bool:
        return any(name in self.exclude or name in self.exclude_if_present for name in names)

    def check_exclude(self, known: Iterable[str]) -> None:
        """A mistyped name would let test footage into training, so it raises ValueError."""
        names = set(known)
        if unknown := [name for name in self.exclude if name not in names]:
            close = "".join(f" (there is {name!r})" for name in get_close_matches(unknown[0], names, 1))
            raise ValueError(
                f"`exclude` names {unknown[0]!r}, which is not in {self.path}{close}; "
                "correct it, or move it to `exclude_if_present`"
            )

    @property
    def labels_path(self) -> Path:
        if not self.labels or not Path(self.labels).exists():
            raise ValueError(
                f"the {self.format} source {self.path} needs `labels`; {self.labels!r} is missing"
            )
        return Path(self.labels)


class Label(NamedTuple):
    box: Box
    mask: np.ndarray | None = None  # uint8, of the picture's size


BROKEN = Label((np.nan,) * 4)  # the store counts these


class Picture(NamedTuple):
    pixels: np.ndarray
    labels: Iterable[Label]  # may be lazy, so that a crowd's masks are not all held at once
    clip: str | None = None  # pictures of one clip come in order, and show the same one object


Skips = Counter[str]


def names_of(path: Path) -> tuple[str, ...]:
    """What `exclude` may call the image at this relative path."""
    return *path.parts, path.stem, path.as_posix(), *(folder.as_posix() for folder in path.parents[:-1])


def images_under(folder: Path) -> list[Path]:
    """The images' paths, relative to the folder."""
    return [path.relative_to(folder) for path in files_under(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def without_excluded(source: Source, names: list[Path], skips: Skips) -> list[Path]:
    if not source.exclude and not source.exclude_if_present:
        return names
    source.check_exclude(part for name in names for part in names_of(name))
    kept = [name for name in names if not source.excludes(*names_of(name))]
    skips["excluded images"] += len(names) - len(kept)
    return kept


def count_strays(folder: Path, suffix: str, images: list[Path], skips: Skips) -> None:
    """Count the label files under a folder that belong to none of these images."""
    due = {image.with_suffix(suffix) for image in images} | {Path("classes.txt")}
    present = (path.relative_to(folder) for path in files_under(folder) if path.suffix.lower() == suffix)
    skips["label files with no image of their name"] += sum(path not in due for path in present)


def load(path: Path, skips: Skips) -> np.ndarray | None:
    """The image as the tracker would get it, but in one channel if it is gray, which takes less to store."""
    try:
        pixels = read_image(path)
    except (ValueError, OSError) as error:
        skips["missing images" if isinstance(error, FileNotFoundError) else "unreadable images"] += 1
        return None
    if pixels.ndim == 3 and all((part[..., :1] == part).all() for part in (pixels[::16, ::16], pixels)):
        return pixels[..., 0].copy()
    return pixels


def masked(mask: np.ndarray) -> Label:
    x, y, w, h = cv2.boundingRect(mask)
    return Label((x, y, w, h), mask)


def numbers(values: object, count: int) -> list[float]:
    """NaNs for anything but a list of `count` numbers, so that the store counts the box as broken."""
    try:
        if isinstance(values, list) and len(values) == count:
            return [float(value) for value in values]
    except (ValueError, TypeError):
        pass
    return [np.nan] * count
