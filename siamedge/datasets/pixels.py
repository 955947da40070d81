"""Frames as 8-bit BGR, for whatever takes nothing else."""

import cv2
import numpy as np

from siamedge.runtime.crop import stretch
from siamedge.runtime.frames import describe_frame


def to_8_bits(frame: np.ndarray) -> np.ndarray:
    """Thermal counts become the gray that the tracker sees, in three channels. Other frames stay as they are."""
    if frame.dtype == np.uint8:
        return frame
    levels = describe_frame(frame).levels
    assert levels
    return cv2.cvtColor(stretch(frame, levels), cv2.COLOR_GRAY2BGR)


def without_color(frame: np.ndarray) -> np.ndarray:
    """Still three channels, which OpenCV's trackers need."""
    return cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
