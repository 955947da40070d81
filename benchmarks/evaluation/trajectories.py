"""One run's regions, as each toolkit saves them: rows of text, VOT's binary file, or Anti-UAV's JSON."""

import struct
from pathlib import Path

from siamedge.datasets.documents import read_json
from siamedge.datasets.rows import MAX_ROWS, read_rows
from siamedge.datasets.truth import json_rows

_SPECIAL, _RECTANGLE, _POLYGON = 0, 1, 2  # VOT's kinds of region


def read_trajectory(path: Path, lost: list[float] | None = None) -> list[list[float]]:
    """A row for each frame: a box, a polygon, or a lone code. `lost` replaces rows whose `found` is 0."""
    if path.suffix == ".bin":
        return _read_binary(path)
    with path.open("rb") as file:
        is_json = b'{"res"' in b"".join(file.read(64).split())
    if not is_json:
        return read_rows(path, (1, 4, 8), "x,y,w,h, a polygon's 8 numbers, or VOT's 0, 1 or 2", lost=lost)
    regions = read_json(path)["res"]
    try:
        return json_rows(regions)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: `res` must list a box or [0] for each frame ({error})") from None


def _read_binary(path: Path) -> list[list[float]]:
    with path.open("rb") as file:

        def take(layout: str) -> list:
            try:
                return list(struct.unpack(layout, file.read(struct.calcsize(layout))))
            except struct.error:
                raise ValueError(f"{path} is cut short, or is not the VOT toolkit's file") from None

        _, length = take("<hI")
        if not 0 < length <= MAX_ROWS:
            raise ValueError(f"{path} claims {length:,} frames; expected 1 to {MAX_ROWS:,}")
        rows = []
        for number in range(1, length + 1):
            (kind,) = take("<B")
            if kind == _SPECIAL:
                rows.append(take("<I"))
            elif kind == _RECTANGLE:
                rows.append(take("<4f"))
            elif kind == _POLYGON and take("<H") == [4]:
                rows.append(take("<8f"))
            else:
                raise ValueError(f"{path}, frame {number}: only boxes and four corners are scored, not masks")
    return json_rows(rows)
