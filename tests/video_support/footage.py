"""Small made-up footage whose truth is known."""

import cv2
import numpy as np

from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import read_frames

_FIRST = next(read_frames(DEMO_CLIP))


def panning(count, step=2):
    """Frames of 240x192 that slide over the demo clip's first, and the walker's box in each."""
    corners = [(525 - step * index, 220) for index in range(count)]
    frames = [_FIRST[top : top + 192, left : left + 240].copy() for left, top in corners]
    return frames, np.array([np.subtract(DEMO_BOX, (*corner, 0, 0)) for corner in corners])


def is_on(box, truth):
    """Whether the box is on this object and of about its size.

    After a long run, how tightly it fits varies with the CPU and the weights. Which object it is on does not.
    """
    offset = np.subtract(box[:2], truth[:2]) + np.subtract(box[2:], truth[2:]) / 2
    scale = np.sqrt(np.prod(box[2:]) / np.prod(truth[2:]))
    return bool((np.abs(offset) < np.divide(truth[2:], 2)).all() and 1 / 1.5 < scale < 1.5)


def write_images(folder, frames, pattern="{:04d}.jpg", first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        cv2.imencode(pattern[pattern.rindex(".") :], frame)[1].tofile(folder / pattern.format(number))
    return folder


def write_video(path, frames, fps=25):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter_fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, np.ravel(row))) + "\n" for row in rows))
    return path


def write_sequence(folder, count=8, step=2):
    frames, boxes = panning(count, step)
    write_video(folder / "video.avi", frames)
    write_rows(folder / "groundtruth.txt", boxes)
    return folder


def write_mot(folder, rows, count):
    """A MOTChallenge sequence of blank 100x60 frames."""
    write_images(folder / "img1", np.zeros((count, 60, 100, 3), np.uint8))
    write_rows(folder / "gt" / "gt.txt", rows)
    return folder


def numbered(number):
    """A frame that still shows its number, up to 255, after lossy coding."""
    bits = np.unpackbits(np.uint8([number])) * np.uint8(255)
    return np.tile(bits.repeat(16)[None, :, None], (64, 1, 3))


def number_of(frame):
    return int(np.packbits(frame[32, 8::16, 0] > 127)[0])
