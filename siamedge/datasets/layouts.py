"""Recognize each data set by its folders, and hide its oddities."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from siamedge.runtime.video.recording import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    list_files,
    natural_order,
    read_image,
)

from .mot import read_people
from .rows import read_lines, read_rows, to_boxes, to_corners
from .sequence import Layout, Sequence

OTB_TIGER1_SKIPPED = 5  # of 354 labeled frames
# Zero-based first frames of the OTB sequences whose folders hold more frames than were labeled.
_OTB_PARTS = {"david": 299, "football1": 0, "freeman3": 0, "freeman4": 0, "diving": 0}
# A part of a UAV123 video starts on the last frame of the part before, or this many frames later at 30 FPS.
_UAV123_GAPS = {"bird1_2": 522, "bird1_3": 96, "uav1_3": 96}
_MAX_DEPTH = 3  # LaSOT's sequences lie two folders down


def read_dataset(root: str | os.PathLike[str]) -> list[Sequence]:
    """The sequences of a data set's folder, of one sequence's folder, or of a VOT JSON file."""
    path = Path(root).expanduser().absolute()
    if not path.exists():
        raise FileNotFoundError(f"{root} does not exist")
    sequences = list(_find(path, _MAX_DEPTH) if path.is_dir() else _read_vot_json(path))
    if not sequences and path.is_dir():
        sequences = list(_read_loose_truth(path))
    if not sequences:
        raise ValueError(
            f"{root} is not a data set: expected OTB, UAV123, GOT-10k, LaSOT, TrackingNet, VOT or MOTChallenge, "
            "or folders that each hold a video or images and a groundtruth.txt"
        )
    seen: dict[str, Sequence] = {}
    for sequence in sequences:
        if (other := seen.setdefault(sequence.name.casefold(), sequence)) is not sequence:
            raise ValueError(f"{other.truth_file} and {sequence.truth_file} share the name {sequence.name}")
    return sequences


def _find(folder: Path, depth: int) -> Iterator[Sequence]:
    if (folder / "groundtruth.txt").is_file():
        yield _read_folder(folder)
    elif truth_files := sorted(folder.glob("groundtruth_rect*.txt")):
        yield from _read_otb(folder, truth_files)
    elif (folder / "gt" / "gt.txt").is_file():
        yield _read_mot(folder)
    elif (folder / "data_seq").is_dir():
        yield from _read_uav123(min((folder / "anno").glob("UAV123*"), default=folder / "anno"))
    elif folder.parent.name == "anno" and (folder.parent.parent / "data_seq").is_dir():
        yield from _read_uav123(folder)
    elif (folder / "anno").is_dir() and any((folder / name).is_dir() for name in ("frames", "zips")):
        for truth_file in list_files(folder / "anno", {".txt"}):
            yield _read(truth_file.stem, "trackingnet", truth_file, folder / "frames" / truth_file.stem)
    elif depth:
        for child in _children(folder):
            yield from _find(child, depth - 1)


def _children(folder: Path) -> list[Path]:
    listing = folder / "list.txt"
    if listing.is_file() and (names := list(filter(None, map(str.strip, read_lines(listing))))):
        children = [folder / name for name in names]
        if missing := [child.name for child in children if not child.is_dir()]:
            raise ValueError(f"{listing} names {missing[0]!r}, which is not a folder beside it")
        return children
    children = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))]
    return sorted(children, key=natural_order)


def _read(name: str, layout: Layout, truth_file: Path, source: Path | None, **fields: Any) -> Sequence:
    rows = read_rows(truth_file, (4, 8), "x,y,w,h or a polygon's 8 numbers")
    sequence = _from_rows(name, layout, rows, truth_file, source, **fields)
    if len(rows) == 1 and layout in ("got10k", "trackingnet") and source and source.is_dir():
        unlabeled = np.full((max(len(list_files(source, IMAGE_SUFFIXES)) - 1, 0), 4), np.nan)
        return replace(sequence, boxes=np.vstack([sequence.boxes, unlabeled]), labeled=False)
    return sequence


def _from_rows(
    name: str, layout: Layout, rows: list[list[float]], truth_file: Path, source: Path | None, **fields: Any
) -> Sequence:
    polygons = to_corners(rows) if any(len(row) == 8 for row in rows) else None
    sequence = Sequence(name, layout, to_boxes(rows), truth_file, source, polygons=polygons, **fields)
    sequence.boxes[:] -= sequence.offset
    return sequence


def _read_folder(folder: Path) -> Sequence:
    """One sequence of GOT-10k, LaSOT or VOT, or a plain one."""
    name, truth_file = folder.resolve().name, folder / "groundtruth.txt"
    if name.startswith("GOT-10k_") or (folder / "cover.label").is_file():
        sequence = _read(name, "got10k", truth_file, folder, stated_size=_got10k_size(folder))
        _hide(sequence, folder / "absence.label", when=True)
        _hide(sequence, folder / "cover.label", when=False)
    elif (folder / "out_of_view.txt").is_file():
        sequence = _read(name, "lasot", truth_file, folder / "img")
        _hide(sequence, folder / "out_of_view.txt", when=True)
        _hide(sequence, folder / "full_occlusion.txt", when=True)
    else:
        sequence = _read(name, "plain", truth_file, _footage(folder))
        if sequence.polygons is not None or (folder / "color").is_dir() or (folder / "sequence").is_file():
            return replace(sequence, layout="vot")
    return sequence


def _footage(folder: Path) -> Path:
    videos = list_files(folder, VIDEO_SUFFIXES)
    if named := [video for video in videos if video.stem == "video"]:
        return named[0]
    for name in ("color", "img", "images", "frames"):
        if (folder / name).is_dir():
            return folder / name
    if len(videos) > 1:
        raise ValueError(f"{folder} holds several videos; name the labeled one video{videos[0].suffix}")
    return videos[0] if videos else folder


def _hide(sequence: Sequence, flag_file: Path, when: bool) -> None:
    """Mark the target absent in the frames whose flag is `when`."""
    if flag_file.is_file():
        flags = np.concatenate(read_rows(flag_file, range(1, len(sequence) + 1), "one flag for each frame"))
        if len(flags) != len(sequence):
            raise ValueError(f"{flag_file} has {len(flags)} flags for {len(sequence)} rows of ground truth")
        hidden = (flags > 0) == when
        hidden[0] = False
        sequence.boxes[hidden] = np.nan


def _got10k_size(folder: Path) -> tuple[int, int] | None:
    meta = folder / "meta_info.ini"
    size = re.search(r"(?i)resolution\W+(\d+), *(\d+)", " ".join(read_lines(meta))) if meta.exists() else None
    return (int(size[1]), int(size[2])) if size else None


def _read_otb(folder: Path, truth_files: list[Path]) -> Iterator[Sequence]:
    for truth_file in truth_files:
        if len(truth_files) == 1 or any(map(str.strip, read_lines(truth_file))):  # Human4's first is empty
            name = folder.resolve().name + Path(truth_file.stem).suffix.replace(".", "-")
            yield _otb_sequence(name, truth_file, folder / "img")


def _otb_sequence(name: str, truth_file: Path, images: Path | None) -> Sequence:
    sequence = _read(name, "otb", truth_file, images)
    if name.lower() == "tiger1":
        return replace(sequence, boxes=sequence.boxes[-349:], first_frame=OTB_TIGER1_SKIPPED)
    if name.lower() == "david" and images and images.is_dir() and not (images / "0001.jpg").exists():
        return sequence  # a copy that was already cut to the labeled frames
    return replace(sequence, first_frame=_OTB_PARTS.get(name.lower()))


def _read_loose_truth(folder: Path) -> Iterator[Sequence]:
    """VOT's JSON, or OTB's truth with one NAME.txt a sequence, with no images."""
    if json_files := sorted(folder.glob("VOT*.json")):
        yield from _read_vot_json(json_files[0])
    else:
        truth_folder = folder / "groundtruth" if (folder / "groundtruth").is_dir() else folder
        if not list_files(folder, VIDEO_SUFFIXES | IMAGE_SUFFIXES):  # else it is a misnamed groundtruth.txt
            yield from (_otb_sequence(path.stem, path, None) for path in list_files(truth_folder, {".txt"}))


def _read_uav123(truth_folder: Path) -> Iterator[Sequence]:
    ten_fps = "10fps" in truth_folder.name
    videos = truth_folder.parent.parent / "data_seq" / ("UAV123_10fps" if ten_fps else "UAV123")
    last_frames: dict[str, int] = {}
    for truth_file in list_files(truth_folder, {".txt"}):
        name, source, first = truth_file.stem, videos / truth_file.stem, 0
        if (part := re.fullmatch(r"(.+)_(\d+)", name)) and not source.is_dir():
            source, previous = videos / part[1], f"{part[1]}_{int(part[2]) - 1}"
            if int(part[2]) > 1:
                if previous not in last_frames:
                    raise ValueError(f"{truth_file} starts where {previous}.txt ends, and that is missing")
                first = last_frames[previous] + _UAV123_GAPS.get(name, 0) // (3 if ten_fps else 1)
        sequence = _read(name, "uav123", truth_file, source, first_frame=first)
        last_frames[name] = first + len(sequence) - 1
        yield sequence


def _read_mot(folder: Path) -> Sequence:
    truth_file, source = folder / "gt" / "gt.txt", folder / "img1"
    images = list_files(source, IMAGE_SUFFIXES) if source.is_dir() else []
    numbers = [int(image.stem) for image in images if image.stem.isdecimal()]
    if not images or len(set(numbers)) != len(images):
        raise ValueError(f"{truth_file} needs images in {source}, one for each frame and named by its number")
    height, width = read_image(images[0]).shape[:2]
    people, boxes = read_people(truth_file, numbers, (width, height)), np.full((len(images), 4), np.nan)
    name = folder.resolve().name
    return Sequence(name, "mot", boxes, truth_file, source, stated_size=(width, height), people=people)


def _read_vot_json(path: Path) -> Iterator[Sequence]:
    try:
        for name, video in json.loads(path.read_bytes()).items():
            if Path(name).name != name:
                raise ValueError(f"{name!r} cannot be a file's name")
            size = (int(video["width"]), int(video["height"])) if "width" in video else None
            images = path.parent / Path(video["img_names"][0]).parent
            if len(video["gt_rect"]) != len(video["img_names"]):
                raise ValueError(
                    f"{name} has {len(video['gt_rect'])} rows for {len(video['img_names'])} images"
                )
            sequence = _from_rows(name, "vot", video["gt_rect"], path, images, stated_size=size)
            if np.isinf(sequence.boxes).any():
                raise ValueError(f"{name} has an infinite coordinate")
            yield sequence
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is neither a data set's folder nor VOT's JSON ({error})") from None
