"""The data set that `label` writes: a folder for each stretch, `labels.json`, and contact sheets."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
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
    height, width = frames(stretch.seed).shape[:2]
    try:
        with av.open(str(path.absolute()), "w") as container:
            stream = container.add_stream("mpeg4", min(max(round(fps), 1), 1000), {"qmin": "3", "qmax": "3"})
            stream.codec_context.width, stream.codec_context.height = width, height
            for index in stretch.frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frames(index), "bgr24")))
            container.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise OSError(
            f"the {width}x{height} video of {path.parent.name} was not written: {error.strerror}"
        ) from None
