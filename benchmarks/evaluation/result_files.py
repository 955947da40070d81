"""Result files, in the layouts that pysot, the got10k toolkit and the GOT-10k server read."""

import glob
import json
import logging
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from siamedge.datasets import Sequence
from siamedge.datasets.documents import read_lines
from siamedge.datasets.otb import TIGER1_SKIPPED
from siamedge.datasets.rows import read_rows, to_boxes, to_corners
from siamedge.outputs import Outputs

from . import mishaps, multi_start, multi_target
from .records import FAILED, SKIPPED, STARTED, TRACKED, Protocol, Run
from .trajectories import read_trajectory

Toolkit = Literal["pysot", "got10k"]

_EXPERIMENTS = {
    "ope": "unsupervised",
    "vot": "baseline",
    "long-term": "longterm",
    "multi-start": "multi-start",
    "mishaps": "mishaps",
    "multi-target": "multi-target",
}
_KINDS = {
    "ope": "one-pass results",
    "vot": "results with resets",
    "long-term": "long-term results",
    "multi-start": "multi-start results",
    "mishaps": "results of mishaps",
    "multi-target": "multi-target results",
}
# The protocols whose runs have segments: the column that names a segment, and the rows that a sequence must have.
_TABLES: dict[Protocol, tuple[str, Callable[[Sequence], Run]]] = {
    "multi-start": ("start", lambda sequence: multi_start.blank_run(multi_start.plan(sequence.boxes))),
    "mishaps": ("mishap", mishaps.blank_run),
    "multi-target": ("id", multi_target.blank_run),
}
_COLUMNS = "frame,found,score,x,y,w,h"
_OTB_CLIFBAR_ROWS = 329  # of 472 frames, in the results that OTB's authors published

_log = logging.getLogger(__name__)


def result_paths(
    folder: Path, sequence: Sequence, starts: int, protocol: Protocol, toolkit: Toolkit
) -> list[Path]:
    """Where each start's boxes are written."""
    name = _got10k_name(sequence) if toolkit == "got10k" else sequence.name
    numbered = [Path(name, f"{name}_{number:03d}.txt") for number in range(1, starts + 1)]
    if protocol != "ope":
        return [folder / _EXPERIMENTS[protocol] / path for path in numbered]
    if sequence.layout == "got10k":
        return [folder / path for path in numbered]
    return [folder / f"{name}.txt", *(folder / "starts" / path for path in numbered[1:])]


def result_files(
    folder: Path, sequence: Sequence, starts: int, protocol: Protocol, toolkit: Toolkit
) -> list[Path]:
    """Return the path of every file that `write_runs` writes."""
    paths = result_paths(folder, sequence, starts, protocol, toolkit)
    confidences = [_confidence_file(path) for path in paths if protocol == "long-term"]
    return [*paths, *confidences, _time_file(folder, paths[0])]


def present_files(folder: Path, sequence: Sequence, protocol: Protocol) -> list[Path]:
    """The files of boxes in the folder that `read_results` would take for this sequence."""
    try:
        return _Finder(folder, sequence).find(sequence, protocol)
    except ValueError:
        return []


def write_runs(
    folder: Path,
    sequence: Sequence,
    runs: list[Run],
    protocol: Protocol,
    toolkit: Toolkit = "pysot",
    outputs: Outputs | None = None,
) -> None:
    def write_lines(path: Path, lines: Iterable[str]) -> None:
        with (outputs or Outputs("eval")).writing(path) as scratch:
            scratch.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    # The got10k toolkit wants a row for each of Tiger1's frames; pysot, for those that are scored.
    padding = TIGER1_SKIPPED if toolkit == "got10k" and _is_otb(sequence, "tiger1") else 0
    paths = result_paths(folder, sequence, len(runs), protocol, toolkit)
    for path, run in zip(paths, runs, strict=True):
        if protocol in _TABLES:
            write_lines(path, _table_lines(run, sequence, protocol))
            continue
        if protocol == "ope" and sequence.layout == "anti-uav":  # its toolkit's form, which can say "absent"
            lost = (run.confidence == 0) | np.isnan(run.boxes[:, 0])
            regions = [
                [0] if gone else box for gone, box in zip(lost, run.boxes.round(4).tolist(), strict=True)
            ]
            write_lines(path, [json.dumps({"res": regions})])
            continue
        lines = [
            ",".join(f"{value:.4f}" for value in box) if state == TRACKED or protocol == "ope" else str(state)
            for box, state in zip(run.boxes + sequence.offset, run.states, strict=True)
        ]
        write_lines(path, lines[:1] * padding + lines)
        if protocol == "long-term":
            write_lines(_confidence_file(path), ["", *(f"{value:.6f}" for value in run.confidence[1:])])
    seconds = np.column_stack([run.seconds for run in runs])  # a column for each start
    mark = " " if paths[0].parent == folder else ","  # as the got10k toolkit reads each layout
    write_lines(_time_file(folder, paths[0]), (mark.join(f"{value:.8f}" for value in row) for row in seconds))


def _table_lines(run: Run, sequence: Sequence, protocol: Protocol) -> list[str]:
    assert run.found is not None
    rows = zip(_segments_and_frames(run), run.found, run.confidence, run.boxes + sequence.offset, strict=True)
    return [
        f"{_TABLES[protocol][0]},{_COLUMNS}",
        *(
            f"{segment},{frame},{found:d},{score:.6f}," + ",".join(f"{value:.4f}" for value in box)
            for (segment, frame), found, score, box in rows
        ),
    ]


def _segments_and_frames(run: Run) -> list[tuple[str, int]]:
    assert run.frames is not None
    return [(name, frame) for name, rows in run.segments.items() for frame in run.frames[rows].tolist()]


def submission_path(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.zip")


def write_submission(folder: Path, paths: Iterable[Path], outputs: Outputs) -> Path:
    """Zip a folder's result files for GOT-10k's or TrackingNet's server, and return the archive's path."""
    archive = submission_path(folder)
    with outputs.writing(archive) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as output:
        for path in sorted(paths):
            if (inner := path.relative_to(folder)).parts[0] not in ("times", "starts"):
                output.write(path, inner)
    return archive


def read_results(folder: Path, sequences: list[Sequence], protocol: Protocol) -> list[list[Run]]:
    """Read one `Run` for each sequence and start. Raises ValueError if they do not fit the protocol."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder of results")
    finder = _Finder(folder)
    return [_read_runs(folder, finder.find(sequence, protocol), sequence, protocol) for sequence in sequences]


class _Finder:
    """Toolkits differ on case, and on Jogging-1, Jogging.1 and jogging_1."""

    def __init__(self, folder: Path, only: Sequence | None = None) -> None:
        self.folder, self.foreign = (
            folder,
            only is None,
        )  # a run replaces only files of the names that it writes
        self.entries: dict[Path, list[Path]] = {}
        pattern = "*" if only is None else f"{self._loosely(min(only.name, _got10k_name(only), key=len))}*"
        for parent in (folder, folder / "starts", *(folder / name for name in _EXPERIMENTS.values())):
            for path in sorted(parent.glob(pattern)):
                self.entries.setdefault(parent / self._key(path.name), []).append(path)

    def find(self, sequence: Sequence, protocol: Protocol) -> list[Path]:
        names = [sequence.name, _got10k_name(sequence)]
        if self.foreign:  # pytracking's prefixes, and Anti-UAV's suffix
            names += [f"uav_{sequence.name}", f"nfs_{sequence.name}", f"{sequence.name}_IR"]
        for name in names:
            if paths := self._repetitions(self.folder / _EXPERIMENTS[protocol], name):
                return paths
            if protocol in _TABLES:  # no other toolkit writes these, so they have one place
                continue
            if path := self._entry(self.folder, f"{name}.txt"):
                return [path, *self._repetitions(self.folder / "starts", name)]
            if paths := self._repetitions(self.folder, name):
                return paths
        for kind, experiment in _EXPERIMENTS.items():
            if paths := self._repetitions(self.folder / experiment, sequence.name):
                raise ValueError(_wrong_kind(paths[0], kind, protocol))
        if path := self._entry(self.folder, f"{sequence.name}.txt"):
            raise ValueError(_wrong_kind(path, "ope", protocol))
        raise ValueError(
            f"{self.folder} has no results for {sequence.name}; name one tracker's folder, "
            "and use --only to score part of a data set"
        )

    def _repetitions(self, parent: Path, name: str) -> list[Path]:
        home = self._entry(parent, name)
        if not home:
            return []
        stem = f"{glob.escape(home.name)}_[0-9][0-9][0-9]"
        return sorted(home.glob(f"{stem}.txt")) or sorted(home.glob(f"{stem}.bin") if self.foreign else [])

    def _entry(self, parent: Path, name: str) -> Path | None:
        paths = self.entries.get(parent / self._key(name), [])
        return min(paths, key=lambda path: path.name != name, default=None)

    @staticmethod
    def _loosely(name: str) -> str:
        """A pattern that keeps only the digits, on which all spellings agree."""
        return re.sub(r"[^0-9]", "?", name)

    @staticmethod
    def _key(name: str) -> str:
        return re.sub(r"[._]", "-", name.casefold())


def _read_runs(folder: Path, paths: list[Path], sequence: Sequence, protocol: Protocol) -> list[Run]:
    runs = [
        _read_table(path, sequence, protocol) if protocol in _TABLES else _read_run(path, sequence, protocol)
        for path in paths
    ]
    beside = paths[0].with_name(f"{paths[0].stem}_time.txt")  # pytracking's
    for path, run in zip(paths, runs, strict=True):
        if (own := path.with_name(f"{path.stem}_time.value")).is_file():  # the VOT toolkit's
            seconds = np.ravel(read_rows(own, (1,), "seconds", gaps=True))[-len(run.seconds) :]
            run.seconds[-len(seconds) :] = seconds
    if time_file := next(filter(Path.is_file, (_time_file(folder, paths[0]), beside)), None):
        rows = read_rows(time_file, range(1, 1000), "seconds", gaps=True)[-len(runs[0].seconds) :]
        for column, run in enumerate(runs):
            run.seconds[-len(rows) :] = [row[column] if column < len(row) else np.nan for row in rows]
    return runs


def _read_table(path: Path, sequence: Sequence, protocol: Protocol) -> Run:
    segment_column, blank_run = _TABLES[protocol]
    run, wanted = blank_run(sequence), f"{segment_column},{_COLUMNS}"
    header, *lines = [line for line in read_lines(path) if line.strip()] or [""]
    if header.strip() != wanted or len(lines) != len(run.boxes):
        raise ValueError(
            f"{path} must have the header {wanted} and then {len(run.boxes)} rows, one for each "
            f"frame of each run in {sequence.name}; found {header[:80]!r} and {len(lines)} rows"
        )
    try:
        table = np.loadtxt(lines, delimiter=",", usecols=range(1, 8), ndmin=2, comments=None)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    expected = _segments_and_frames(run)
    keys = zip((line.partition(",")[0].strip() for line in lines), table[:, 0], strict=True)
    in_order = [key == due for key, due in zip(keys, expected, strict=True)]
    is_sound = np.isin(table[:, 1], (0, 1)) & ~np.isinf(table).any(1) & in_order
    if not is_sound.all():
        row = is_sound.argmin()
        raise ValueError(
            f"{path}, row {row + 1}: expected {segment_column} {expected[row][0]}, frame {expected[row][1]}, 0 or 1, "
            f"a score and a box; found {lines[row][:80]!r}"
        )
    run.origin, run.found, run.confidence = str(path), table[:, 1] == 1, table[:, 2]
    run.boxes = to_boxes(table[:, 3:].tolist()) - sequence.offset
    return run


def _read_run(path: Path, sequence: Sequence, protocol: Protocol) -> Run:
    rows = read_trajectory(path, lost=[SKIPPED] if sequence.layout == "anti-uav" else None)
    if sequence.layout == "lasot" and len(rows) > len(sequence):  # as its toolkit does, for monkey-17
        _log.warning("%s has %d rows; only the first %d are scored", path, len(rows), len(sequence))
        rows = rows[: len(sequence)]
    if _is_otb(sequence, "tiger1") and len(rows) == len(sequence) + TIGER1_SKIPPED:
        rows = rows[TIGER1_SKIPPED:]
    if _is_otb(sequence, "clifbar") and len(rows) == _OTB_CLIFBAR_ROWS < len(sequence):
        _log.warning("%s covers %d of %d frames; only those are scored", path, len(rows), len(sequence))
    elif len(rows) != len(sequence):
        raise ValueError(f"{path} has {len(rows)} rows, but {sequence.name} has {len(sequence)} frames")

    run = Run.blank(len(rows))
    run.origin, run.boxes = str(path), to_boxes(rows) - sequence.offset
    marks = np.nan_to_num([row[0] if len(row) == 1 else TRACKED for row in rows], nan=SKIPPED)
    if len(odd := np.flatnonzero(~np.isin(marks, (SKIPPED, STARTED, FAILED, TRACKED)))):
        raise ValueError(
            f"{path}, row {odd[0] + 1}: a lone number must be 0, 1 or 2; found {marks[odd[0]]:g}"
        )
    run.states = marks.astype(int)
    if any(len(row) == 8 for row in rows):
        run.polygons = to_corners(rows) - sequence.offset[:2]
    if protocol == "vot" and run.states[0] != STARTED:
        raise ValueError(_wrong_kind(path, "ope", protocol))
    if protocol != "vot" and FAILED in run.states:
        raise ValueError(_wrong_kind(path, "vot", protocol))
    if protocol == "long-term":
        if not _confidence_file(path).is_file():
            raise ValueError(f"{path} has no {_confidence_file(path).name}, which long-term scoring needs")
        values = np.ravel(read_rows(_confidence_file(path), (1,), "a confidence"))
        if len(rows) - len(values) not in (0, 1):  # the first frame's line is usually blank
            raise ValueError(f"{_confidence_file(path)} has {len(values)} values for {len(rows)} frames")
        run.confidence[-len(values) :] = values
    return run


def _wrong_kind(path: Path, kind: str, protocol: Protocol) -> str:
    return f"{path} holds {_KINDS[kind]}, which the {protocol} protocol cannot score; use --protocol {kind}"


def _is_otb(sequence: Sequence, name: str) -> bool:
    return sequence.layout == "otb" and sequence.name.lower() == name


def _got10k_name(sequence: Sequence) -> str:
    if sequence.layout != "otb":
        return sequence.name
    return "Human4" if _is_otb(sequence, "human4-2") else re.sub(r"-(\d)$", r".\1", sequence.name)


def _confidence_file(path: Path) -> Path:
    return path.with_name(f"{path.stem}_confidence.value")


def _time_file(folder: Path, first: Path) -> Path:
    if first.parent == folder:
        return folder / "times" / f"{first.stem}_time.txt"
    return first.with_name(f"{first.parent.name}_time.txt")
