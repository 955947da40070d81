"""Keep a target in the middle of the picture by steering a gimbal, or a drone's yaw and camera pitch.

    python examples/gimbal.py SOURCE X Y W H

It prints the rates. To move hardware, replace `print_rates` with your gimbal's or autopilot's call.
The test closes the loop on a simulated gimbal; this has not driven a real one.
"""

import argparse
import math
from collections.abc import Callable, Iterable

import numpy as np

from siamedge import Tracker
from siamedge.runtime.geometry import Box
from siamedge.runtime.video import open_source

GAIN = 4.0  # degrees a second for each degree of error; keep it under 0.5 / (the loop's delay in seconds)
MAX_RATE = 60.0  # degrees a second


def rates_toward(box: Box, width: int, height: int, field_of_view: float) -> tuple[float, float]:
    """Pan (to the right) and tilt (up), in degrees a second. `field_of_view` is horizontal, in degrees."""
    focal_length = width / 2 / math.tan(math.radians(field_of_view / 2))  # px
    x, y, w, h = box
    errors = np.degrees(np.arctan2([x + (w - width) / 2, (height - h) / 2 - y], focal_length))
    pan, tilt = np.clip(GAIN * errors, -MAX_RATE, MAX_RATE).tolist()
    return pan, tilt


def steer(
    frames: Iterable[np.ndarray],
    box: Box,
    set_rates: Callable[[float, float], None],
    field_of_view: float = 60,
) -> None:
    """Holds still while the target is lost, and on the way out.

    No frames come while a stream is down, so have the hardware stop by itself when commands cease.
    """
    frames = iter(frames)
    with Tracker() as tracker:
        tracker.init(next(frames), box)
        try:
            for frame in frames:
                found, box = tracker.update(frame)
                height, width = frame.shape[:2]
                set_rates(*(rates_toward(box, width, height, field_of_view) if found else (0.0, 0.0)))
        finally:
            set_rates(0.0, 0.0)


def print_rates(pan: float, tilt: float) -> None:
    print(f"pan {pan:+.1f} tilt {tilt:+.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the pan and tilt rates that would center a target.")
    parser.add_argument("source", help="a camera index, a URL, a GStreamer pipeline or a video")
    parser.add_argument("box", type=float, nargs=4, help="x y w h, in the first frame")
    parser.add_argument("--field-of-view", type=float, default=60, help="horizontal, in degrees")
    arguments = parser.parse_args()
    try:
        with open_source(arguments.source) as source:
            steer((frame for _, frame in source.frames), arguments.box, print_rates, arguments.field_of_view)
    except KeyboardInterrupt:
        parser.exit(130)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
