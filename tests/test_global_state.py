import os
import subprocess
import sys

PROGRAM = """
import contextlib, logging, os, cv2
from siamedge import Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.video import LiveSource, read_frames

def state():
    level = getattr(cv2.utils, "logging", cv2).getLogLevel()
    handlers = [*logging.root.handlers, *logging.getLogger("siamedge").handlers]
    return dict(os.environ), level, cv2.getNumThreads(), handlers

before, frame = state(), next(read_frames(DEMO_CLIP))
with Tracker() as tracker:
    tracker.init(frame, DEMO_BOX)
    tracker.update(frame)
with contextlib.suppress(OSError):
    LiveSource("/dev/v4l/no-such-camera")
assert state() == before
"""


def test_reading_and_tracking_change_nothing_in_the_process():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV_")}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
