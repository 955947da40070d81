"""UAV123, whose long videos are cut into parts that only their truth files' lengths place."""

import re
from pathlib import Path

from .sequence import Sequence
from .truth import read_truth

# A part starts on the last frame of the part before, or this many frames later at 30 FPS.
_GAPS = {"bird1_2": 522, "bird1_3": 96, "uav1_3": 96}


def truth_folder_of(folder: Path) -> Path | None:
    """The folder of truth files, if this is the data set's folder, its `anno`, or one in that."""
    if (folder / "data_seq").is_dir() and (folder / "anno").is_dir():
        folder = folder / "anno"
    if folder.name == "anno" and (folder.parent / "data_seq").is_dir():
        return min(filter(Path.is_dir, folder.glob("UAV*")), default=folder)
    return folder if folder.parent.name == "anno" and (folder.parent.parent / "data_seq").is_dir() else None


def read_uav123(truth_file: Path) -> Sequence:
    anno = next(folder for folder in truth_file.parents if folder.name == "anno")
    ten_fps = "10fps" in (anno.parent if truth_file.parent == anno else truth_file.parent).name
    videos = anno.parent / "data_seq" / ("UAV123_10fps" if ten_fps else "UAV123")
    if not videos.is_dir():
        videos = videos.parent
    name, first = truth_file.stem, 0
    part = re.fullmatch(r"(.+)_(\d{1,2})", name)
    if not part or (videos / name).is_dir():
        return read_truth(name, "uav123", truth_file, videos / name, first_frame=0)
    for number in range(1, int(part[2])):
        earlier = truth_file.with_stem(f"{part[1]}_{number}")
        if not earlier.is_file():
            fault = f"{truth_file} starts after {earlier.name} ends, and that is missing"
            return read_truth(name, "uav123", truth_file, videos / part[1], fault=fault)
        gap = _GAPS.get(f"{part[1]}_{number + 1}", 0) // (3 if ten_fps else 1)
        first += len(read_truth(name, "uav123", earlier, None)) - 1 + gap
    return read_truth(name, "uav123", truth_file, videos / part[1], first_frame=first)
