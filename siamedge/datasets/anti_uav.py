"""Anti-UAV's JSON: for each camera, `gt_rect` and `exist` in every frame."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from .documents import read_json
from .sequence import Sequence
from .truth import find_footage, from_rows, json_rows

CAMERAS = {"ir_label.json": "IR", "infrared.json": "IR", "rgb_label.json": "RGB", "visible.json": "RGB"}


def read_anti_uav(label_files: list[Path]) -> Iterator[Sequence]:
    """One sequence for each camera's file in a folder. With two, the names end in _IR and _RGB."""
    for path in label_files:
        name = path.parent.resolve().name + (f"_{CAMERAS[path.name.lower()]}" if label_files[1:] else "")
        labels = read_json(path)
        try:
            rows = json_rows(labels["gt_rect"])
            absent = np.array(labels["exist"], float).ravel() == 0
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path} needs the lists `gt_rect` and `exist` ({error})") from None
        if len(absent) != len(rows):
            raise ValueError(f"{path} has {len(absent)} `exist` flags for {len(rows)} boxes")
        source = find_footage(path.parent, path.stem.partition("_")[0])
        sequence = from_rows(name, "anti-uav", rows, path, source)
        sequence.boxes[absent] = np.nan
        yield replace(sequence, flagged_absent=absent)
