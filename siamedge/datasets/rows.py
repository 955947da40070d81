"""Text files with one row of numbers a frame: ground truth, flags and results."""

import csv
import math
import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .documents import read_lines

MAX_ROWS = 2_000_000
_MAX_VALUE = 1e9
_MAX_TITLE_LINES = 10
_SEPARATOR = re.compile(r"\s*,\s*|\s+")
_DECIMAL_COMMAS = re.compile(r"(-?\d+(,\d+)?\s+){3}-?\d+(,\d+)?")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")  # with three digits first, it is too large for pixels
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|sep=)")  # a spreadsheet's #REF! is a bad row, not a comment
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\u00a0\u202f](?=\d{3})")
_UNIT = re.compile(r"[ _]*[(\[]?(px|pixels?)[)\]]?$")
_HEADINGS = {"left": "x", "top": "y", "width": "w", "height": "h"}
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_TRUE, _FALSE = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}


class _Line(NamedTuple):
    number: int
    text: str
    cells: list[str]
    lost: bool = False  # its `found` column says so


def read_rows(
    path: Path, widths: Container[int], expected: str, gaps: bool = False, lost: list[float] | None = None
) -> list[list[float]]:
    """Rows whose numbers are parted by commas, semicolons, tabs or spaces. An empty field is NaN.

    A row is NaN throughout or nowhere, unless `gaps` are allowed. `lost` replaces rows whose `found` is 0.
    """
    lines = _data_lines(path)
    if not lines:
        raise ValueError(f"{path} is empty; expected {expected} on each line")
    thousands = "" if gaps else _thousands_mark(path, lines)
    rows: list[list[float]] = []
    for number, text, cells, is_lost in lines:
        if not cells[-1] and (len(cells) not in widths or (cells[0] and not gaps)):  # a trailing separator
            cells = cells[:-1]
        try:
            row = [_number(cell, thousands) for cell in cells]
        except ValueError:
            row = []
        ambiguous = len(row) > 4 and _DECIMAL_COMMAS.fullmatch(text)
        is_sound = gaps or sum(map(abs, row)) < _MAX_VALUE or all(map(math.isnan, row))
        if len(row) not in widths or ambiguous or not is_sound:
            advice = "; write decimals with a point" if ambiguous else ""
            raise ValueError(f"{path}, line {number}: expected {expected}; found {text[:80]!r}{advice}")
        rows.append(lost if is_lost and lost else row)
    return rows


def _number(cell: str, thousands: str) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    if thousands and thousands in cell:
        if not re.fullmatch(rf"-?\d{{1,3}}(\{thousands}\d{{3}})+([.,]\d+)?", cell):
            raise ValueError(cell)
        cell = cell.replace(thousands, "")
    if not cell.isascii():
        cell = _SPACED_THOUSANDS.sub("", cell)
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _thousands_mark(path: Path, lines: list[_Line]) -> str:
    """The mark that groups thousands, if any. Only a spreadsheet writes one, and then with these separators."""
    marked = [
        (line.number, cell)
        for line in lines
        if ";" in line.text or "\t" in line.text or '"' in line.text
        for cell in line.cells
        if "." in cell or "," in cell
    ]
    doubtful = [(number, cell) for number, cell in marked if _MAYBE_THOUSANDS.fullmatch(cell)]
    decimal = {max(".,", key=cell.rfind) for _, cell in marked if not _MAYBE_THOUSANDS.fullmatch(cell)}
    if doubtful and not decimal:
        number, cell = doubtful[0]
        raise ValueError(
            f"{path}, line {number}: {cell} may be a decimal or {re.sub('[.,]', '', cell)}; save the file "
            "without thousands separators, or with commas between the numbers"
        )
    return {".": ",", ",": "."}[decimal.pop()] if len(decimal) == 1 else ""


def _data_lines(path: Path) -> list[_Line]:
    """The lines below any title and header, cut down to x, y, w and h if the header names other columns too."""
    texts = read_lines(path)
    if len(texts) > MAX_ROWS:
        raise ValueError(f"{path} has {len(texts):,} lines; the limit is {MAX_ROWS:,}")
    lines = [
        (number, text)
        for number, text in enumerate(texts, 1)
        if (text.strip() or text.count("\t") >= 3) and not _COMMENT.match(text)  # tabs part empty fields
    ]
    for index, (_, text) in enumerate(lines[:_MAX_TITLE_LINES]):
        delimiter = next((mark for mark in ";\t,|" if mark in text), " ")
        names = [_heading(cell) for cell in _cells(text, delimiter)]
        if names == ["", "0", "1", "2", "3"]:  # pandas' index and unnamed columns
            names = ["", *"xywh"]
        if all(names.count(name) == 1 for name in "xywh"):
            lines = lines[index + 1 :]
            if names == list("xywh") and not any(delimiter in text for _, text in lines):
                break
            return _under_header(path, lines, names, delimiter)
        if re.fullmatch(r"[-+\d.,;\s\"]*\d[-+\d.,;\s\"]*", text):  # numbers, so no title
            break
    return [_Line(number, text.strip(), _split(text.strip())) for number, text in lines]


def _heading(cell: str) -> str:
    name = re.sub(r"^(bb|bbox|box)[ _]", "", _UNIT.sub("", cell.lower()))
    return _HEADINGS.get(name, name)


def _under_header(path: Path, lines: list[tuple[int, str]], names: list[str], delimiter: str) -> list[_Line]:
    kept, last_frame, ids = [], -1, set()
    for number, text in lines:
        cells = _cells(text, delimiter)
        if not max(map(names.index, "xywh")) < len(cells) or any(cells[len(names) :]):
            raise ValueError(f"{path}, line {number}: {len(cells)} cells under {len(names)} headings")
        row = dict(zip(names, cells, strict=False))
        if (frame := row.get("frame", "")).isdecimal():
            ids.add(row.get("id"))
            if int(frame) <= last_frame:
                cause = "it holds several targets: keep one id" if len(ids) > 1 else "sort it by frame"
                raise ValueError(f"{path}, line {number}: frame {frame} follows {last_frame}; {cause}")
            last_frame = int(frame)
        if (found := row.get("found", "").lower()) and found not in _TRUE | _FALSE:
            raise ValueError(f"{path}, line {number}: `found` must be 0 or 1; found {found[:80]!r}")
        kept.append(_Line(number, text.strip(), [row[name] for name in "xywh"], found in _FALSE))
    return kept


def _split(text: str) -> list[str]:
    if not text:
        return [""] * 4
    if ";" in text:
        return _cells(text, ";")
    if '"' in text and len(cells := _cells(text, "\t" if "\t" in text else ",")) > 1:
        return cells
    return _SEPARATOR.split(text.replace('"', ""))


def _cells(text: str, delimiter: str) -> list[str]:
    text = text.strip() if delimiter == " " else text
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # an overlong cell, which is then refused by its line
        return [text]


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
