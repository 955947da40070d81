"""The data set that `label` writes: a folder for each stretch, `labels.json`, and contact sheets."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from siamedge.runtime.video.recording import Recording

from .agreement import Frames, Stretch
from .sheet import Sheets

INDEX = "labels.json"
_CREDIT = "model-labeled"
_OWN_FILE = re.compile(r"groundtruth\.txt|video\.mp4|\d{6,}\.png")


class DatasetWriter:
    def __init__(self, folder: Path) -> None:
        self._folder, self._sheets = folder, Sheets(folder)
        self.sequences: dict[str, dict[str, Any]] = {}

    def add(self, name: str, stretch: Stretch, frames: Frames, video: Recording) -> None:
        (home := self._folder / name).mkdir()
        if frames(stretch.seed).dtype == np.uint8:
            _write_video(home / "video.mp4", stretch, frames, video.fps)
        else:  # thermal counts, which that codec would flatten
            for index in stretch.frames:
                (home / f"{index:06d}.png").write_bytes(cv2.imencode(".png", frames(index))[1])
        np.savetxt(
            home / "groundtruth.txt", stretch.boxes, "%.2f", ",", header=f"{_CREDIT} by siamedge label"
        )
        self._sheets.add(name, stretch, frames)
        self.sequences[name] = {
            "video": str(video.path),
            "first_frame": stretch.frames.start,
            "frames": len(stretch.frames),
            "start_frame": stretch.seed,
        }

    def finish(self, facts: dict[str, Any]) -> None:
        self._sheets.flush()
        index = {"labels": _CREDIT, **facts, "sequences": self.sequences}
        (self._folder / INDEX).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")


def earlier_sequences(folder: Path) -> list[Path]:
    """The folders in it that an earlier run's index lists."""
    try:
        names = set(json.loads((folder / INDEX).read_bytes())["sequences"])
    except (OSError, ValueError, LookupError, TypeError):
        return []
    return [child for child in folder.iterdir() if child.name in names]


def files_in_the_way(folder: Path, video_names: Iterable[str]) -> list[Path]:
    """Those that a run on videos of these names would replace or make stale."""
    names = set(video_names)
    homes = [home for home in folder.glob("*-[0-9][0-9][0-9]*") if home.name.rpartition("-")[0] in names]
    inner = (path for home in {*homes, *earlier_sequences(folder)} for path in home.glob("*"))
    outer = [*folder.glob(INDEX), *folder.glob("sheet-[0-9][0-9][0-9].png")]
    return sorted([*outer, *(path for path in inner if _OWN_FILE.fullmatch(path.name))])


def _write_video(path: Path, stretch: Stretch, frames: Frames, fps: float) -> None:
    size, codec = frames(stretch.seed).shape[1::-1], cv2.VideoWriter_fourcc(*"mp4v")
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, min(max(round(fps), 1), 1000), size)
    for index in stretch.frames:
        writer.write(frames(index))
    writer.release()
    try:  # OpenCV reports no failed write
        is_whole = Recording(path).length == len(stretch.frames)
    except (ValueError, OSError):
        is_whole = False
    if not is_whole:
        raise OSError(
            f"the {size[0]}x{size[1]} video of {path.parent.name} was not written; the disk may be full"
        )
