"""Run a detector on every tenth frame, and let the tracker carry its objects, with their ids, in between.

    python examples/detector.py SOURCE [--detector people|motion] [--every N]

It prints CSV. Both detectors come with OpenCV and need no download; any function from a frame to boxes will do.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from siamedge import BackendError, MultiTracker
from siamedge.datasets.pixels import to_8_bits
from siamedge.runtime.geometry import Box, intersection
from siamedge.runtime.video import open_source

Detector = Callable[[np.ndarray], list[Box]]

MAX_TARGETS = 16  # each costs one more search in every frame
PATIENCE = 3  # a target goes once this many runs of the detector in a row have missed it
HAS_HOG = hasattr(cv2, "HOGDescriptor")  # OpenCV 5 moved it out of the main modules


def people_detector() -> Detector:
    """Dalal and Triggs's HOG, for upright people of about 100 px and taller."""
    if not HAS_HOG:
        raise ValueError("this OpenCV has no HOG; use OpenCV 4, or --detector motion")
    hog = cv2.HOGDescriptor()
    hog.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())

    def detect(frame: np.ndarray) -> list[Box]:
        if any(np.less(frame.shape[1::-1], hog.winSize)):  # OpenCV may crash on these
            return []
        windows, _ = hog.detectMultiScale(to_8_bits(frame), winStride=(8, 8))
        # Its window has a margin around the person.
        return [(x + 0.2 * w, y + 0.1 * h, 0.6 * w, 0.8 * h) for x, y, w, h in windows]

    return detect


def motion_detector() -> Detector:
    """Whatever moves before a still camera, by background subtraction."""
    background = cv2.createBackgroundSubtractorMOG2(history=50, varThreshold=50, detectShadows=False)

    def detect(frame: np.ndarray) -> list[Box]:
        moving = background.apply(to_8_bits(frame))
        moving = cv2.morphologyEx(moving, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        moving = cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
        blobs = cv2.connectedComponentsWithStats(moving)[2][1:].tolist()
        # Less is noise. More is a change of light, or the first frame.
        return [(x, y, w, h) for x, y, w, h, area in blobs if 0.001 < area / moving.size < 0.25]

    return detect


def follow(
    tracker: MultiTracker, frames: Iterable[tuple[float, np.ndarray]], detect: Detector, every: int = 10
) -> Iterator[dict[int, Box]]:
    """For each frame, the boxes of the targets that are in sight, by id."""
    misses: dict[int, int] = {}
    for number, (seconds, frame) in enumerate(frames):
        boxes = {key: box for key, (found, box) in tracker.update(frame, time=seconds).items() if found}
        if number % every == 0:
            detections = detect(frame)
            misses = {key: count + 1 for key, count in misses.items()}
            for box, key in zip(detections, tracker.match(frame, detections), strict=True):
                if key is None and len(misses) < MAX_TARGETS and not _is_taken(box, boxes.values()):
                    key = tracker.add(frame, box)
                if key is not None:
                    boxes[key], misses[key] = box, 0
            for key in [key for key, count in misses.items() if count >= PATIENCE]:
                tracker.remove(key)
                del misses[key]
                boxes.pop(key, None)
        yield boxes


def _is_taken(box: Box, others: Iterable[Box]) -> bool:
    """A piece of a target, or a blob of several, is no new object."""
    return any(intersection(box, other) > min(box[2] * box[3], other[2] * other[3]) / 2 for other in others)


def main() -> None:
    detectors = {"people": people_detector, "motion": motion_detector}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a camera index, a URL, a GStreamer pipeline or a video")
    parser.add_argument("--detector", choices=detectors, default="people" if HAS_HOG else "motion")
    parser.add_argument("--every", type=int, default=10, metavar="N", help="frames (default: 10)")
    arguments = parser.parse_args()
    if arguments.every < 1:
        parser.error(f"--every must be at least 1; received {arguments.every}")
    try:
        detect = detectors[arguments.detector]()
        with open_source(arguments.source) as source, MultiTracker() as tracker:
            print("frame,id,x,y,w,h")
            for number, boxes in enumerate(follow(tracker, source.frames, detect, arguments.every)):
                for key, box in boxes.items():
                    print(number, key, *(f"{value:.1f}" for value in box), sep=",", flush=True)
    except KeyboardInterrupt:
        parser.exit(130)
    except (OSError, ValueError, BackendError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
