"""Sequences of GOT-10k, LaSOT and VOT, plain ones, and folders of truth without footage."""

import re
from dataclasses import replace
from pathlib import Path

from siamedge.runtime.video.recording import list_files

from .documents import read_text
from .otb import are_otb_names, otb_sequence
from .pysot import layout_named
from .sequence import Sequence
from .truth import find_footage, hide_flagged, read_truth

_NOT_TRUTH = re.compile(r"readme.*|licen[sc]e.*|list|(test|train)ing_set", re.IGNORECASE)


def read_folder(truth_file: Path) -> Sequence:
    folder = truth_file.parent
    name = folder.resolve().name
    if name.startswith("GOT-10k_") or (folder / "cover.label").is_file():
        sequence = read_truth(name, "got10k", truth_file, folder, stated_size=_got10k_size(folder))
        return hide_flagged(hide_flagged(sequence, folder / "absence.label"), folder / "cover.label", False)
    if (folder / "out_of_view.txt").is_file():
        sequence = read_truth(name, "lasot", truth_file, folder / "img")
        return hide_flagged(hide_flagged(sequence, folder / "out_of_view.txt"), folder / "full_occlusion.txt")
    sequence = read_truth(name, "plain", truth_file, find_footage(folder))
    if sequence.polygons is not None or (folder / "color").is_dir() or (folder / "sequence").is_file():
        return replace(sequence, layout="vot")
    return sequence


def _got10k_size(folder: Path) -> tuple[int, int] | None:
    meta = folder / "meta_info.ini"
    size = re.search(r"(?i)resolution\W+(\d+), *(\d+)", read_text(meta)) if meta.exists() else None
    return (int(size[1]), int(size[2])) if size else None


def truth_files_in(folder: Path) -> list[Path]:
    """The folder's NAME.txt files, one for each sequence."""
    return [path for path in list_files(folder, {".txt"}) if not _NOT_TRUTH.fullmatch(path.stem)]


def read_loose_truth(folder: Path) -> list[Sequence]:
    """Truth for scoring result files. A benchmark's own rules apply only where something shows which it is."""
    paths = truth_files_in(folder)
    if (folder / "absent").is_dir():  # as LaSOT's toolkit ships it
        return [
            hide_flagged(read_truth(path.stem, "lasot", path, None), folder / "absent" / path.name)
            for path in paths
        ]
    layout = layout_named(folder.name) or layout_named(folder.parent.name)
    if layout in ("uav123", "visdrone"):
        return [read_truth(path.stem, layout, path, None) for path in paths]
    if layout == "otb" or (len(paths) >= 10 and are_otb_names([path.stem for path in paths])):
        return [otb_sequence(path.stem, path, None) for path in paths]
    return [read_truth(path.stem, "plain", path, None) for path in paths]
