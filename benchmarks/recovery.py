"""How honest a tracker is about a lost target, and how well it finds one again.

python -m siamedge.benchmarks.recovery DATASET [--model DIR]
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from siamedge import Tracker
from siamedge.datasets import Sequence, read_dataset
from siamedge.runtime.geometry import iou

TRACKED, HIDDEN, ALLOWED = 10, 20, 30  # frames: before the target is hidden, while it is, and to find it in
UNRELATED = 40  # frames of another clip


def measure(tracker: Tracker, sequences: list[Sequence]) -> dict[str, float]:
    """Shares, from 0 to 1, by what they count."""
    hits: Counter[str] = Counter()
    tries: Counter[str] = Counter()

    def count(what: str, outcomes: Iterable[bool]) -> None:
        for outcome in outcomes:
            hits[what] += bool(outcome)
            tries[what] += 1

    for index, sequence in enumerate(tqdm(sequences, unit=" sequences", disable=None)):
        frames = sequence.frames()
        tracker.init(next(frames), sequence.boxes[0])
        flags, boxes = zip(*map(tracker.update, frames), strict=True)
        found, overlaps = np.array(flags), iou(boxes, sequence.boxes[1:])
        count("found, where the box has an IoU of 0.5 or more", found[overlaps >= 0.5])
        count("found, where the box misses the target", found[overlaps == 0])

        opening = list(islice(sequence.frames(), TRACKED + ALLOWED))
        _follow(tracker, opening[:TRACKED], sequence)
        count("found, on black frames", [tracker.update(np.zeros_like(opening[0]))[0] for _ in range(HIDDEN)])
        count("sequences found again half a frame away", [_finds_again(tracker, opening, sequence)])

        # Neighbors in a data set are often the same scene.
        other = sequences[(index + len(sequences) // 2) % len(sequences)]
        _follow(tracker, opening[:TRACKED], sequence)
        unrelated = (cv2.resize(frame, sequence.frame_size) for frame in islice(other.frames(), UNRELATED))
        count("found, on an unrelated clip", [tracker.update(frame)[0] for frame in unrelated])
    return {what: hits[what] / tries[what] for what in tries}


def _follow(tracker: Tracker, frames: list[np.ndarray], sequence: Sequence) -> None:
    tracker.init(frames[0], sequence.boxes[0])
    for frame in frames[1:]:
        tracker.update(frame)


def _finds_again(tracker: Tracker, opening: list[np.ndarray], sequence: Sequence) -> bool:
    """Whether the tracker reports the target, with an IoU of 0.5 or more, in frames rolled by half their width."""
    width = opening[0].shape[1]
    for frame, (x, y, w, h) in zip(opening[TRACKED:], sequence.boxes[TRACKED:], strict=False):
        found, box = tracker.update(np.roll(frame, width // 2, axis=1))
        # A target in the middle of the frame is cut in two by the roll; either piece counts.
        left = (x + width // 2) % width
        pieces = [(left, y, min(w, width - left), h), (0, y, max(left + w - width, 0), h)]
        if found and iou(box, pieces).max() >= 0.5:
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    with Tracker(arguments.model) as tracker:
        for what, share in measure(tracker, read_dataset(arguments.dataset)).items():
            print(f"{share:7.1%}  {what}")


if __name__ == "__main__":
    main()
