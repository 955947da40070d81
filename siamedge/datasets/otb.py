"""OTB's sequences and their oddities."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .documents import read_text
from .sequence import Sequence
from .truth import read_truth

TIGER1_SKIPPED = 5  # of 354 labeled frames
# Zero-based first frames of the sequences whose folders hold more frames than were labeled.
_PARTS = {"david": 299, "football1": 0, "freeman3": 0, "freeman4": 0, "diving": 0}
# The sequences' names without their numbers.
_NAMES = """
basketball biker bird blurbody blurcar blurface blurowl board bolt box boy car cardark carscale clifbar
coke couple coupon crossing crowds dancer david deer diving dog doll dragonbaby dudek faceocc fish
fleetface football freeman girl gym human ironman jogging jump jumping kitesurf lemming liquor man matrix
mhyang motorrolling mountainbike panda redteam rubik shaking singer skater skating skiing soccer subway
surfer suv sylvester tiger toy trans trellis twinnings vase walking woman
"""


def are_otb_names(names: list[str]) -> bool:
    """Whether nearly all are OTB's, in any toolkit's spelling. A few, such as Car1, are anybody's."""
    known = set(_NAMES.split())
    return sum(name.lower().rstrip("-._0123456789") in known for name in names) > 0.9 * len(names)


def read_otb(folder: Path, truth_files: list[Path]) -> Iterator[Sequence]:
    for truth_file in truth_files:
        if len(truth_files) == 1 or read_text(truth_file).strip():  # Human4's first is empty
            target = "".join(f"-{part}" for part in truth_file.name.split(".") if part.isdecimal())
            yield otb_sequence(folder.resolve().name + target, truth_file, folder / "img")


def otb_sequence(name: str, truth_file: Path, images: Path | None) -> Sequence:
    sequence = read_truth(name, "otb", truth_file, images)
    if name.lower() == "tiger1":
        return replace(sequence, boxes=sequence.boxes[-349:], first_frame=TIGER1_SKIPPED)
    if name.lower() == "david" and images and images.is_dir() and not (images / "0001.jpg").exists():
        return sequence  # a copy that was already cut to the labeled frames
    return replace(sequence, first_frame=_PARTS.get(name.lower()))
