"""Peak memory of `train`, `label` and `calibrate` on some footage, and on ten times as much.

Run `python -m siamedge.benchmarks.memory`. It needs Linux and the `train` extra.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2

from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import read_frames

_FRAMES = 100
_LEFT, _TOP, _SIZE = 525, 220, (240, 192)  # a view around the demo's walker


def write_clip(folder: Path, count: int) -> None:
    """The walker, swaying in front of a still background."""
    folder.mkdir(parents=True)
    picture, (x, y, w, h) = next(read_frames(DEMO_CLIP)), map(int, DEMO_BOX)
    writer, rows = cv2.VideoWriter(str(folder / "video.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, _SIZE), []
    for index in range(count):
        frame, left = (
            picture[_TOP : _TOP + _SIZE[1], _LEFT : _LEFT + _SIZE[0]].copy(),
            2 * abs(index % 80 - 40),
        )
        frame[40 : 40 + h, left : left + w] = picture[y : y + h, x : x + w]
        writer.write(frame)
        rows.append(f"{left},40,{w},{h}\n")
    writer.release()
    (folder / "groundtruth.txt").write_text("".join(rows), encoding="utf-8")


def peak_mb(words: list[str], folder: Path) -> float:
    """Of one command, in a process and a cache of its own."""
    command, environment = (
        [sys.executable, "-m", "siamedge", *words],
        os.environ | {"XDG_CACHE_HOME": str(folder)},
    )
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"siamedge {words[0]} failed")
    return usage.ru_maxrss / 1024


def main() -> None:
    commands = [
        "train --data clips --pairs 32 --workers 0 --out run",
        "label long/video.avi --reach 20 --objects 1 --min-frames 5 --out labeled",
        "calibrate long --out calibrated",
    ]
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            write_clip(Path(name, "long"), times * _FRAMES)
            for number in range(times):
                write_clip(Path(name, "clips", str(number)), _FRAMES)
            for words in map(str.split, commands):
                print(
                    f"{words[0]}, {times * _FRAMES} frames: {peak_mb(words, Path(name)):.0f} MB", flush=True
                )


if __name__ == "__main__":
    main()
