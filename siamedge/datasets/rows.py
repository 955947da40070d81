"""Text files with one row of numbers a frame: ground truth, flags and results."""

import csv
import math
import re
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

_SEPARATOR = re.compile(r"\s*,\s*|\s+")
_HEADER = re.compile(r"\W*x\W+y\W+w(idth)?\W+h(eight)?\W*", re.IGNORECASE)
_DECIMAL_COMMAS = re.compile(r"(-?\d+(,\d+)?\s+){3}-?\d+(,\d+)?")
_MAX_VALUE = 1e9


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it again as UTF-8") from None


def read_rows(path: Path, widths: Container[int], expected: str, gaps: bool = False) -> list[list[float]]:
    """Rows whose numbers are parted by commas, semicolons, tabs or spaces. An empty field is NaN.

    A row is NaN throughout or nowhere, unless `gaps` are allowed.
    """
    rows: list[list[float]] = []
    for number, raw_line in _data_lines(path):
        line = raw_line.replace('"', "").strip()
        fields = line.replace(",", ".").split(";") if ";" in line else _SEPARATOR.split(line)
        if not fields[-1] and (len(fields) not in widths or (fields[0] and not gaps)):  # a trailing separator
            fields.pop()
        try:
            row = [float(field.strip() or "nan") for field in fields]
        except ValueError:
            row = []
        ambiguous = len(row) > 4 and _DECIMAL_COMMAS.fullmatch(line)
        is_sound = gaps or sum(map(abs, row)) < _MAX_VALUE or all(map(math.isnan, row))
        if len(row) not in widths or ambiguous or not is_sound:
            advice = "; write decimals with a point" if ambiguous else ""
            raise ValueError(f"{path}, line {number}: expected {expected}; found {line[:80]!r}{advice}")
        rows.append(row)
    if not rows:
        raise ValueError(f"{path} is empty; expected {expected} on each line")
    return rows


def _data_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines without the header, cut down to its x, y, w and h if it names other columns too."""
    numbered = enumerate(map(str.strip, read_lines(path)), 1)
    lines = [(number, line) for number, line in numbered if line and not line.startswith(("#", "sep="))]
    header = lines[0][1] if lines else ""
    delimiter = next((mark for mark in ";\t," if mark in header), " ")
    names = [{"width": "w", "height": "h"}.get(name, name) for name in _cells(header.lower(), delimiter)]
    if _HEADER.fullmatch(header):
        yield from lines[1:]
    elif all(names.count(name) == 1 for name in "xywh"):
        columns = [names.index(name) for name in "xywh"]
        for number, line in lines[1:]:
            cells = _cells(line, delimiter)
            if not max(columns) < len(cells) <= len(names):
                raise ValueError(f"{path}, line {number}: {len(cells)} cells under {len(names)} headings")
            yield number, delimiter.join(cells[column] for column in columns)
    else:
        yield from lines


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def to_corners(rows: list[list[float]]) -> np.ndarray:
    """(N, 4, 2) corners from rows of x, y, w, h or of four points. Empty boxes and other rows are NaN."""
    corners = np.full((len(rows), 4, 2), np.nan)
    widths = np.array([len(row) for row in rows])
    corners[widths == 8] = np.reshape([row for row in rows if len(row) == 8], (-1, 4, 2))
    corners[widths == 4] = box_corners(np.reshape([row for row in rows if len(row) == 4], (-1, 4)))
    corners[~(np.ptp(corners, axis=1) > 0).all(axis=1)] = np.nan
    return corners


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """(..., 4, 2) corners of (..., 4) boxes. A negative side counts as none."""
    return boxes[..., None, :2] + boxes[..., None, 2:].clip(0) * [[0, 0], [1, 0], [1, 1], [0, 1]]


def to_boxes(rows: list[list[float]]) -> np.ndarray:
    """(N, 4) upright boxes around the rows' regions, NaN where a row has none."""
    if all(len(row) == 4 for row in rows):
        boxes = np.array(rows, float)
        return np.where((boxes[:, 2:] > 0).all(axis=1, keepdims=True), boxes, np.nan)
    corners = to_corners(rows)
    return np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
