"""Score the box that a click gives: `python -m siamedge.benchmarks.click DATASET`.

Each sequence's target is clicked once, on the center of its box in the first frame.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from siamedge.datasets import read_dataset
from siamedge.runtime.backends import open_backend
from siamedge.runtime.decoders import decoder_for
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import load_model
from siamedge.runtime.tracking.click import box_at

from .evaluation.scoring import check_starts

GOOD_OVERLAP = 0.4  # IoU


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m siamedge.benchmarks.click", description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", type=Path, metavar="DIR", help="default: the bundled model")
    arguments = parser.parse_args(argv)
    overlaps, seconds = [], []
    try:
        sequences = read_dataset(arguments.dataset)
        check_starts(sequences, "ope")
        with closing(open_backend(load_model(arguments.model))) as backend:
            decoder = decoder_for(backend.spec)
            for sequence in sequences:
                frame, (x, y, w, h) = describe_frame(next(sequence.frames())), sequence.boxes[0].tolist()
                start = time.process_time()
                box = box_at(backend, decoder, frame, x + w / 2, y + h / 2)
                seconds.append(time.process_time() - start)
                overlaps.append(float(iou(box, (x, y, w, h))))
                sizes = f"{box[2]:.0f}x{box[3]:.0f} for {w:.0f}x{h:.0f}"
                print(f"{sequence.name:32} IoU {overlaps[-1]:.3f}  {sizes}")
    except (ValueError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    good = sum(overlap > GOOD_OVERLAP for overlap in overlaps)
    print(f"IoU over {GOOD_OVERLAP} in {good} of {len(overlaps)}, and {np.mean(overlaps):.3f} on average")
    print(
        f"A click takes {1000 * np.median(seconds):.0f} ms of CPU time, and {1000 * max(seconds):.0f} at most"
    )


if __name__ == "__main__":
    main()
