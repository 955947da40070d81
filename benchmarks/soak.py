"""Track for a long time, through losses and restarts, and print memory and time as it goes.

python -m siamedge.benchmarks.soak [--frames N] [--model DIR]
"""

import argparse
import resource
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from siamedge import Tracker

from .speed import footage

_ROUND, _HIDDEN = 500, range(200, 230)  # frames from one start to the next; those that are black
_ROWS = 10


def _updates(tracker: Tracker) -> Iterator[bool]:
    clip = footage.clip()
    black = np.zeros_like(clip.frames[0])
    while True:
        tracker.init(clip.frames[0], clip.box)
        for index, frame in enumerate(islice(clip.endless(), _ROUND)):
            yield tracker.update(black if index in _HIDDEN else frame)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200_000)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    count = max(arguments.frames // _ROWS, 1)
    with Tracker(arguments.model) as tracker:
        updates = _updates(tracker)
        print(" frames  found  CPU ms a frame  peak MB")
        for row in range(1, _ROWS + 1):
            began = time.process_time()
            found = sum(islice(updates, count)) / count
            milliseconds = 1000 * (time.process_time() - began) / count
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB
            print(f"{row * count:7} {found:6.0%} {milliseconds:15.2f} {megabytes:8.1f}", flush=True)


if __name__ == "__main__":
    main()
