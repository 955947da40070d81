import numpy as np
import pytest

from siamedge.labeling.agreement import agreed_stretch


class Scripted:
    """Frames are their own indices. It stays where it started, but for what `script(previous, frame)` says."""

    def __init__(self, script):
        self.script = script

    def init(self, frame, box):
        self.frame, self.x = frame, box[0]

    def update(self, frame):
        move, self.frame = self.script(self.frame, frame), frame
        self.x += move or 0
        return move is not None, (self.x, 0, 10, 10)


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        (lambda *_: 0, range(30)),
        (lambda _, frame: None if frame in (3, 20) else 0, range(4, 20)),
        (lambda *step: 50 * (step == (22, 23)), range(22)),
        (lambda *step: 50 * (step == (3, 2)), range(4, 30)),
    ],
    ids=["steady", "lost", "jumps later", "jumps earlier"],
)
def test_the_stretch_ends_before_a_loss_or_a_jump(script, kept):
    stretch = agreed_stretch(Scripted(script), int, range(30), 10, (0, 0, 10, 10))
    assert stretch.frames == kept and np.array_equal(stretch.boxes, [(0, 0, 10, 10)] * len(kept))


def test_a_slow_drift_is_cut_short():
    stretch = agreed_stretch(Scripted(lambda *_: 0.1), int, range(100), 0, (0, 0, 10, 10))
    assert 5 < len(stretch.frames) <= 13
