"""Steer a simulated pan-tilt camera from the tracker, and count the runs that end on the target.

python -m siamedge.benchmarks.closed_loop DATASET [--only NAME ...] [--no-motion] [--model DIR]
"""

import argparse
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from siamedge import BackendError, Tracker
from siamedge.datasets import Sequence, read_dataset
from siamedge.runtime.backends import open_backend
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import load_model
from siamedge.steering import STILL, Steering

from .evaluation.mishaps import with_unrelated
from .evaluation.scoring import select
from .evaluation.staging import Mishap, Stage, stage_mishaps
from .metrics import HELD, OFF_TARGET, mostly_at_end
from .pan_tilt import DELAY, FIELD_OF_VIEW, FPS, VIEW, PanTiltCamera

Ending = Literal["on target", "on another", "neither"]

# Each scenario's footage, by the name of its mishap. The camera itself looks away in the last.
SCENARIOS = {"clean": "undisturbed", "hidden": "covered", "out of view": "undisturbed"}
OUT_OF_VIEW, _SLEW = range(28, 68), 8  # frames
_GAIN, _MAX_RATE = 6.0, 120.0  # as in `Steering`


class _Loop:
    """One tracker, steering one camera through one scenario."""

    def __init__(self, tracker: Tracker, mishap: Mishap, looks_away: bool, motion: bool) -> None:
        self._tracker, self._mishap, self._looks_away, self._motion = tracker, mishap, looks_away, motion
        self._camera = PanTiltCamera(mishap.truth)
        self._steering = Steering(FIELD_OF_VIEW, _GAIN, _MAX_RATE)
        self._forced_aims: dict[int, np.ndarray] = {}
        self._found: list[bool] = []
        self._overlaps: list[float] = []

    def step(self, frame: np.ndarray) -> None:
        camera, step, rates = self._camera, self._camera.step, STILL
        view = camera.render(self._mishap.show(step, frame))
        truth = camera.box_in_view(self._mishap.truth[step])
        if step:
            time, motion = (step / FPS, camera.motion) if self._motion else (None, None)
            found, box = self._tracker.update(view, time=time, camera_motion=motion)
            self._found.append(found)
            self._overlaps.append(float(iou(box, truth)))
            aim = self._tracker.predict((step + DELAY) / FPS) if self._motion else box
            rates = self._steering.rates(found, aim, step / FPS, VIEW)
        else:
            self._tracker.init(view, truth.tolist())
        if self._looks_away and step == OUT_OF_VIEW.start - _SLEW:
            self._forced_aims = _look_away(camera)
        camera.advance(rates, self._forced_aims.get(step + 1))

    @property
    def ending(self) -> Ending:
        found, overlaps = np.array(self._found), np.array(self._overlaps)
        if mostly_at_end(found & (overlaps > HELD)):
            return "on target"
        return "on another" if mostly_at_end(found & (overlaps < OFF_TARGET)) else "neither"


def _look_away(camera: PanTiltCamera) -> dict[int, np.ndarray]:
    """The aim by step, as someone swings the camera aside, and later back to leave the target off center."""
    width, back = VIEW[0] / camera.scale, OUT_OF_VIEW[-1] + _SLEW
    path = camera.centers[OUT_OF_VIEW]
    aside = np.array([path[:, 0].max() + width, path[:, 1].mean()])
    steps = [camera.step, OUT_OF_VIEW[0], OUT_OF_VIEW[-1], back]
    aims = np.array([camera.aim, aside, aside, camera.centers[back] + [width / 5, 0]])
    return {
        step: np.array([np.interp(step, steps, axis) for axis in aims.T])
        for step in range(camera.step + 1, back + 1)
    }


def run(sequence: Sequence, make_tracker: Callable[[], Tracker], motion: bool = True) -> dict[str, Ending]:
    """How each scenario ends. They advance together, so each frame is decoded once."""
    stage = Stage(sequence)
    mishaps = stage_mishaps(stage)
    loops = {
        name: _Loop(make_tracker(), mishaps[mishap], name == "out of view", motion)
        for name, mishap in SCENARIOS.items()
    }
    for frame in stage.frames():
        for loop in loops.values():
            loop.step(frame)
    return {name: loop.ending for name, loop in loops.items()}


def _report(sequences: list[Sequence], make_tracker: Callable[[], Tracker], motion: bool) -> None:
    width = max(len(name) for name in ["on another", *(sequence.name for sequence in sequences)])

    def row(name: str, *cells: str) -> None:
        print(name.ljust(width), *(cell.rjust(12) for cell in cells), flush=True)

    row("", *SCENARIOS)
    endings = []
    for sequence in sequences:
        endings.append(list(run(sequence, make_tracker, motion).values()))
        row(sequence.name, *endings[-1])
    print()
    for ending in ("on target", "on another"):
        row(ending, *(f"{share:.1%}" for share in (np.array(endings) == ending).mean(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="sequences; wildcards work")
    parser.add_argument(
        "--no-motion", action="store_true", help="withhold time and camera_motion, and do not predict"
    )
    parser.add_argument("--model", help="default: the bundled model")
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    try:
        # Paired before selecting, so that a sequence has the same occluder in any selection.
        sequences = select(with_unrelated(read_dataset(arguments.dataset)), arguments.only)
        if unfit := [s.name for s in sequences if not s.labeled or np.isnan(s.boxes).all()]:
            raise ValueError(f"the camera needs one target's box in each frame, which {unfit[0]} lacks")
        with closing(open_backend(load_model(arguments.model), arguments.backend)) as backend:
            _report(sequences, partial(Tracker, backend=backend), not arguments.no_motion)
    except (OSError, ValueError, BackendError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
