"""Finds the box of the object under a point, so that a tracker can be started from a click."""

from ..backends.base import Backend
from ..decoders.base import Candidate, Decoder
from ..frames import Frame
from ..geometry import Box

_USUAL_SIZE = 0.1  # of the frame's size
_MIN_SIDE = 2.0  # px


def box_at(backend: Backend, decoder: Decoder, frame: Frame, x: float, y: float) -> Box:
    """Return the (x, y, w, h) of the object under a point, inside the frame and 2 px a side at least."""
    width, height = frame.whole.width, frame.whole.height
    side = max(_USUAL_SIZE * (width * height) ** 0.5, _MIN_SIDE)
    box = Candidate(x, y, side, side, 1.0)
    for _ in range(4):
        kernels = backend.embed(frame, decoder.crop_spec.template_window(*box[:4]))
        windows = decoder.search_windows(box, None)
        maps = backend.search(frame, windows, [kernels] * len(windows))[0]
        box = decoder.decode(maps, windows, box, centered=False)._replace(cx=x, cy=y)
    w, h = min(max(box.w, _MIN_SIDE), width), min(max(box.h, _MIN_SIDE), height)
    return min(max(x - w / 2, 0.0), width - w), min(max(y - h / 2, 0.0), height - h), w, h
