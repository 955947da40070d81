"""Recognize each data set by its folders, and say what is left out."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from siamedge.runtime.video.recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files

from . import uav123
from .anti_uav import CAMERAS, read_anti_uav
from .cvat import is_cvat, read_cvat
from .documents import read_lines
from .folders import read_folder, read_loose_truth, truth_files_in
from .otb import read_otb
from .people import read_mot
from .pysot import layout_named, read_pysot
from .sequence import Layout, Sequence
from .truth import read_truth
from .walk import some, subfolders

_MAX_DEPTH = 3  # LaSOT's sequences lie two folders down
# Windows hides a known suffix, so people type it twice.
_TRUTH = re.compile(r"ground[ _-]?truth(\.(txt|csv|tsv))*", re.IGNORECASE)
_OTB_TRUTH = re.compile(r"ground[ _-]?truth_rect(\.\d+)?(\.(txt|csv|tsv))+", re.IGNORECASE)
# A folder of NAME.txt, and the folder of NAME/ beside it.
_PAIRED_FOLDERS: list[tuple[Layout, str, str]] = [
    ("trackingnet", "anno", "frames"),
    ("trackingnet", "anno", "zips"),
    ("visdrone", "annotations", "sequences"),
    ("visdrone", "initialization", "sequences"),
]

_Readers = dict[str, Callable[[], Iterable[Sequence]]]  # by the name of a sequence, or of its folder

_log = logging.getLogger(__name__)


def read_dataset(
    root: str | os.PathLike[str], needed: Callable[[str], bool] = lambda name: True, training: bool = False
) -> list[Sequence]:
    """The sequences of a data set's folder, of one sequence's, or of pysot's JSON or CVAT's XML.

    Bad labels raise ValueError, unless their sequence's name is not `needed`. Whatever is left out is logged.
    Where there is a `testing_set.txt`, only its sequences are read, or for `training` only the others.
    """
    path = Path(root).expanduser().absolute()
    if not path.exists():
        raise FileNotFoundError(f"{root} does not exist")
    sequences = _read_tree(path, needed, training) if path.is_dir() else _read_file(path)
    if not sequences:
        raise ValueError(
            f"{root} is not a data set: expected OTB, UAV123, GOT-10k, LaSOT, TrackingNet, VOT, VisDrone-SOT, "
            "Anti-UAV, MOTChallenge, CVAT's XML, or folders that each hold a video or images and a groundtruth.txt"
        )
    seen: dict[str, Sequence] = {}
    for sequence in sequences:
        if (other := seen.setdefault(sequence.name.casefold(), sequence)) is not sequence:
            raise ValueError(f"{other.truth_file} and {sequence.truth_file} share the name {sequence.name}")
    return sequences


def holds_labels(folder: Path) -> bool:
    """Whether this very folder, rather than one inside it, is a labeled sequence or data set."""
    return bool(_readers(folder))


def _read_file(path: Path) -> list[Sequence]:
    if path.suffix.lower() == ".xml":
        return list(read_cvat(path, _cvat_name(path)))
    if path.name.lower() in CAMERAS:
        return list(read_anti_uav([path]))
    if path.suffix.lower() == ".json":
        return list(read_pysot(path))
    return [read_folder(path)] if _TRUTH.fullmatch(path.name) else []


def _read_tree(root: Path, needed: Callable[[str], bool], training: bool) -> list[Sequence]:
    readers, unlabeled = _find(root, _MAX_DEPTH)
    if not readers:
        return _in_split(root, _read_without_folders(root), training)
    if unlabeled:
        names = some([str(folder.relative_to(root)) for folder in unlabeled])
        _log.warning(
            "%s: left out, having no groundtruth.txt or other labels that are known: %s", root, names
        )
    sequences: list[Sequence] = []
    for name, read in readers:
        try:
            sequences += list(read())
        except ValueError as error:
            if needed(name):
                raise
            _log.warning("left out %s: %s", name, error)
    return _in_split(root, sequences, training)


def _find(folder: Path, depth: int) -> tuple[list[tuple[str, Callable[[], Iterable[Sequence]]]], list[Path]]:
    """The readers of all that is under a folder, and the folders that have none."""
    readers, unlabeled = list(_readers(folder).items()), []
    if depth and not readers:
        for child in _children(folder):
            inner_readers, inner_unlabeled = _find(child, depth - 1)
            readers += inner_readers
            unlabeled += inner_unlabeled if inner_readers else [child]
    return readers, unlabeled


def _readers(folder: Path) -> _Readers:
    files = sorted(folder / name for name in os.listdir(folder) if _may_be_labels(name))  # noqa: PTH208 (faster)
    files = list(filter(Path.is_file, files))
    if truth_files := [path for path in files if _TRUTH.fullmatch(path.name)]:
        return {folder.name: lambda: [read_folder(_the_one(truth_files))]}
    if otb_files := [path for path in files if _OTB_TRUTH.fullmatch(path.name)]:
        return {folder.name: partial(read_otb, folder, otb_files)}
    if camera_files := [path for path in files if path.name.lower() in CAMERAS]:
        return {folder.name: partial(read_anti_uav, camera_files)}
    if (folder / "gt" / "gt.txt").is_file():
        return {folder.name: lambda: [read_mot(folder)]}
    if exports := [path for path in files if path.suffix.lower() == ".xml" and is_cvat(path)]:
        return {_cvat_name(path): partial(read_cvat, path, _cvat_name(path)) for path in exports}
    if truth_folder := uav123.truth_folder_of(folder):
        return _each(truth_folder, uav123.read_uav123)
    for layout, labels, footage in _PAIRED_FOLDERS:
        if (folder / labels).is_dir() and (folder / footage).is_dir():
            frames = folder / footage.replace("zips", "frames")  # where they are to be unpacked
            return _each(folder / labels, partial(_read_paired, layout, frames))
    return {}


def _may_be_labels(name: str) -> bool:
    return name.lower().startswith("ground") or (name.lower().endswith((".json", ".xml")) and name[0] != ".")


def _each(truth_folder: Path, read: Callable[[Path], Sequence]) -> _Readers:
    return {path.stem: partial(map, read, [path]) for path in truth_files_in(truth_folder)}


def _read_paired(layout: Layout, frames: Path, truth_file: Path) -> Sequence:
    return read_truth(truth_file.stem, layout, truth_file, frames / truth_file.stem)


def _the_one(truth_files: list[Path]) -> Path:
    usual = [path for path in truth_files if path.name == "groundtruth.txt"]
    if len(truth_files) > 1 and not usual:
        names = " and ".join(path.name for path in truth_files)
        raise ValueError(f"{truth_files[0].parent} holds {names}; name the right one groundtruth.txt")
    return (usual or truth_files)[0]


def _cvat_name(path: Path) -> str:
    return path.parent.resolve().name if path.stem == "annotations" else path.stem


def _names_in(listing: Path) -> list[str]:
    return list(filter(None, map(str.strip, read_lines(listing)))) if listing.is_file() else []


def _children(folder: Path) -> list[Path]:
    listing, present = folder / "list.txt", subfolders(folder)
    if not (children := [folder / name for name in _names_in(listing)]):
        return present
    if missing := [child.name for child in children if not child.is_dir()]:
        raise ValueError(f"{listing} names {missing[0]!r}, which is not a folder beside it")
    if unlisted := sorted(child.name for child in set(present) - set(children)):
        _log.warning("left out, as %s does not name them: %s", listing, some(unlisted))
    return children


def _read_without_folders(folder: Path) -> list[Sequence]:
    if listings := [path for path in list_files(folder, {".json"}) if layout_named(path.name)]:
        if listings[1:]:
            raise ValueError(f"{folder} holds {some([path.name for path in listings])}; name one of them")
        return list(read_pysot(listings[0]))
    if list_files(
        folder, VIDEO_SUFFIXES | IMAGE_SUFFIXES
    ):  # any text beside them is a misnamed groundtruth.txt
        return []
    return read_loose_truth(folder / "groundtruth" if (folder / "groundtruth").is_dir() else folder)


def _in_split(root: Path, sequences: list[Sequence], training: bool) -> list[Sequence]:
    listing = root / "testing_set.txt"
    if not (tests := set(_names_in(listing))) or not sequences:
        return sequences
    kept = [sequence for sequence in sequences if (sequence.name in tests) != training]
    if not kept:
        raise ValueError(
            f"{listing} names {'all' if training else 'none'} of the sequences; move it to use them"
        )
    _log.info(
        "%s: took the %d of %d sequences %s it",
        listing,
        len(kept),
        len(sequences),
        "not in" if training else "in",
    )
    if not training and (missing := sorted(tests - {sequence.name for sequence in kept})):
        _log.warning("%s names sequences that are missing: %s", listing, some(missing))
    return kept
