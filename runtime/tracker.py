"""`Tracker` and `MultiTracker`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import arguments
from .backends import open_backend
from .backends.base import Backend
from .config import TrackerConfig
from .decoders import decoder_for
from .decoders.base import Candidate
from .frames import ChannelOrder, Frame, Image, check_color, describe_frame
from .geometry import Box
from .model import ModelSpec, load_model
from .motion import Clock, Warp
from .saved import read_targets, write_targets
from .tracking import exclusion
from .tracking.appearance import Appearance
from .tracking.click import box_at
from .tracking.states import State
from .tracking.target import Hints, Target

MAX_TARGETS = 1024
Hint = Sequence[float] | Sequence[Sequence[float]] | np.ndarray  # a point, a box, or a list of them
_NO_HINTS = Hints()
_Self = TypeVar("_Self", bound="_Tracking")
_Value = TypeVar("_Value")


class _Tracking:
    _max_targets: int

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        backend: str | Backend = "auto",
        threads: int = 1,
        color: ChannelOrder = "bgr",
        config: TrackerConfig | None = None,
    ) -> None:
        """Load a model and warm it up.

        Args:
            model: A model folder. The default is the bundled model.
            backend: "auto" for the fastest present, a name from `backends.BACKENDS`, or an open `Backend`,
                which trackers may share and the caller closes.
            threads: CPU threads for the network.
            color: The order of the frames' channels.
            config: Settings that override the model's own. Those that it does not name are left alone.

        Raises:
            ModelError: The model folder is missing or damaged.
            BackendError: The backend cannot run here.
        """
        if not isinstance(config, TrackerConfig | None):
            raise TypeError(f"config must be a TrackerConfig; received {type(config).__name__}")
        check_color(color)
        self._color = color
        self._owns_backend = not isinstance(backend, Backend)
        self._backend = (
            backend if isinstance(backend, Backend) else open_backend(load_model(model), backend, threads)
        )
        self._decoder = decoder_for(self._backend.spec, config)
        self._targets: dict[int, Target] = {}
        self._frame_size, self._clock, self._next_id = (0, 0), Clock(), 0
        self._lock = self._backend.lock
        self._closed = False

    @property
    def backend(self) -> str:
        """The name of the backend that really runs."""
        return self._backend.name

    @property
    def config(self) -> TrackerConfig:
        """The settings in force: the model's, with the caller's overrides."""
        return self._decoder.config

    @property
    def spec(self) -> ModelSpec:
        """The model's family, sizes and stored settings."""
        return self._backend.spec

    def close(self) -> None:
        """Free the backend, unless the caller opened it. Later calls to track raise RuntimeError."""
        with self._lock:
            self._closed = True
            if self._owns_backend:
                self._backend.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what has been learned of the targets to a file, for `restore`. It replaces only such a file."""
        with self._lock:
            if not self._targets:
                raise RuntimeError("there is no target to save")
            targets = {
                key: {"box": np.array(target.search.last_found[:4]), **target.appearance.arrays()}
                for key, target in self._targets.items()
            }
            header = {"frame_size": np.array(self._frame_size), "next_id": np.array(self._next_id)}
            write_targets(Path(path).expanduser(), self.spec, header, targets)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Replace the targets with saved ones. They start as lost, and `update` searches for them.

        Raises:
            ModelError: The file was saved with another model.
            ValueError: It is damaged. Nothing changes then.
        """
        header, saved = read_targets(Path(path).expanduser(), self.spec)
        targets = {}
        try:
            (width, height), next_id = header["frame_size"].tolist(), int(header["next_id"])
            for key, arrays in saved.items():
                cx, cy, w, h = map(float, arrays["box"])
                if min(w, h, width, height) <= 0:
                    raise ValueError("a size is not positive")
                appearance = Appearance(self._backend, self._decoder)
                appearance.restore(arrays)
                targets[key] = Target(self._backend, self._decoder, appearance, Candidate(cx, cy, w, h, 0.0))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a whole file of saved targets ({error!r})") from None
        if not 0 < len(targets) <= self._max_targets:
            raise ValueError(
                f"{path} holds {len(targets)} targets; this tracker takes 1 to {self._max_targets}"
            )
        with self._lock:
            self._targets = targets if self._max_targets > 1 else dict(enumerate(targets.values()))
            self._next_id = max(self._next_id, next_id, max(targets) + 1)
            self._frame_size, self._clock = (width, height), Clock()

    def _describe(self, pixels: Image) -> Frame:
        if self._closed:
            raise RuntimeError("the tracker is closed")
        return describe_frame(pixels, self._color)

    def _resize(self, frame: Frame) -> None:
        """Carry the targets over to this frame's size. Call it only once every argument has been checked."""
        size = frame.width, frame.height
        if size != self._frame_size:
            for target in self._targets.values():
                target.resize(Warp.of_resize(self._frame_size, size))
            self._frame_size = size

    def _new_target(self, frame: Frame, box: Sequence[float]) -> Target:
        if point := arguments.click(box, frame):
            box = box_at(self._backend, self._decoder, frame, *point)
        drawn = Candidate.of(arguments.visible_part(box, frame))
        appearance = Appearance(self._backend, self._decoder)
        appearance.start(frame, drawn)
        target = Target(self._backend, self._decoder, appearance, drawn)
        target.place(frame, drawn)
        return target

    def _correct(self, target: Target, frame: Frame, box: Sequence[float]) -> None:
        true_box = Candidate.of(arguments.visible_part(box, frame))
        self._backend.check_frame(frame)
        self._resize(frame)
        target.correct(frame, true_box)

    def _velocity(self, target: Target) -> tuple[float, float]:
        vx, vy = target.search.path.image_velocity
        return vx * self._clock.ticks_per_unit, vy * self._clock.ticks_per_unit

    def _advance(
        self,
        pixels: Image,
        hints: Mapping[int, Hint | None],
        time: float | None,
        camera_motion: ArrayLike | None,
    ) -> None:
        frame, clock = self._describe(pixels), self._clock.advanced(time)
        camera = None if camera_motion is None else Warp.of_camera(camera_motion)
        places = {key: _hints(hint) for key, hint in hints.items() if hint is not None}
        if not self._targets:
            return
        self._backend.check_frame(frame)
        self._resize(frame)
        self._clock, targets = clock, list(self._targets.values())
        for target in targets:
            target.advance(frame, clock, camera)
        plans = [target.plan(frame, places.get(key, _NO_HINTS)) for key, target in self._targets.items()]
        learners = [target.appearance for target in targets if target.appearance.staged_template is not None]
        maps, templates = self._backend.search(
            frame,
            [window for windows in plans for window in windows],
            [
                target.appearance.kernels
                for target, windows in zip(targets, plans, strict=True)
                for _ in windows
            ],
            [appearance.staged_template for appearance in learners],
        )
        for appearance, kernels in zip(learners, templates, strict=True):
            appearance.update_template(kernels)
        start = 0
        for target, windows, is_taken in zip(targets, plans, exclusion.claims(targets), strict=True):
            target.update(frame, maps[start : start + len(windows)], is_taken)
            start += len(windows)
        exclusion.separate(targets)
        for target in targets:
            target.learn(frame)


class Tracker(_Tracking):
    """Follows one target, with the calls of OpenCV's trackers. Boxes are (x, y, w, h) in px.

    Any bad argument raises ValueError, and changes nothing.
    """

    _max_targets = 1

    def init(self, frame: Image, box: Sequence[float]) -> None:
        """Start on a new target: a box, or the object under a click at (x, y)."""
        with self._lock:
            described = self._describe(frame)
            self._targets = {0: self._new_target(described, box)}
            self._frame_size, self._clock = (described.width, described.height), Clock()

    def update(
        self,
        frame: Image,
        hint: Hint | None = None,
        time: float | None = None,
        camera_motion: ArrayLike | None = None,
    ) -> tuple[bool, Box]:
        """Track the target into the next frame, which may have another size.

        Args:
            frame: The image.
            hint: More places to look: a point, a box, or a list of them, such as a detector's boxes.
            time: When the frame was taken, in seconds on any clock.
            camera_motion: How the background moved since the last frame: (dx, dy), or a 2x3 or 3x3 matrix.

        Returns:
            `found`, which is true in the state "tracking" alone, and the box. Unless the target is found, the box
            is a guess or the last known one.
        """
        with self._lock:
            target = self._target()
            self._advance(frame, {0: hint}, time, camera_motion)
            return target.found, target.box

    def correct(self, frame: Image, box: Sequence[float]) -> None:
        """Say that this is the target's true box in `frame`. Unlike `init`, it keeps what has been learned."""
        with self._lock:
            self._correct(self._target(), self._describe(frame), box)

    def predict(self, time: float) -> Box:
        """Return the box expected at `time`, also while lost. If no times are given, `time` is a frame's number."""
        with self._lock:
            return self._target().predict(self._clock.until(time))

    @property
    def box(self) -> Box:
        """The present box, as after a click."""
        with self._lock:
            return self._target().box

    @property
    def score(self) -> float:
        """How likely it is that the last box is on this very target, from 0 to 1."""
        with self._lock:
            return self._targets[0].track.score if self._targets else 0.0

    @property
    def state(self) -> State:
        """One of "tracking", "tentative" and "lost"."""
        with self._lock:
            return self._targets[0].state if self._targets else State.LOST

    @property
    def velocity(self) -> tuple[float, float]:
        """(vx, vy) in the image: px a second if times are given, and otherwise px a frame."""
        with self._lock:
            return self._velocity(self._targets[0]) if self._targets else (0.0, 0.0)

    def _target(self) -> Target:
        if not self._targets:
            raise RuntimeError("there is no target yet: call init(frame, box) first")
        return self._targets[0]


class MultiTracker(_Tracking):
    """Follows many targets as one batch, with `Tracker`'s calls by id.

    Two ids never report the same object: the less certain one is lost.
    """

    _max_targets = MAX_TARGETS

    def add(self, frame: Image, box: Sequence[float]) -> int:
        """Start on one more box or click, and return its id. Ids are never reused."""
        with self._lock:
            if len(self._targets) >= MAX_TARGETS:
                raise ValueError(f"a MultiTracker follows at most {MAX_TARGETS} targets; remove some")
            target = self._new_target(described := self._describe(frame), box)
            self._resize(described)
            if not self._targets:
                self._clock = Clock()
            self._targets[self._next_id] = target
            self._next_id += 1
            return self._next_id - 1

    def remove(self, target_id: int) -> None:
        """Stop tracking a target. An unknown id raises ValueError."""
        with self._lock:
            self._target(target_id)
            del self._targets[target_id]

    def update(
        self,
        frame: Image,
        hints: Mapping[int, Hint | None] | None = None,
        time: float | None = None,
        camera_motion: ArrayLike | None = None,
    ) -> dict[int, tuple[bool, Box]]:
        """Track every target into the next frame, and return (found, box) by id. `hints` are by id too."""
        with self._lock:
            for target_id in hints or ():
                self._target(target_id)
            self._advance(frame, hints or {}, time, camera_motion)
            return {target_id: (target.found, target.box) for target_id, target in self._targets.items()}

    def correct(self, target_id: int, frame: Image, box: Sequence[float]) -> None:
        """Say that this is a target's true box in `frame`."""
        with self._lock:
            self._correct(self._target(target_id), self._describe(frame), box)

    def match(self, frame: Image, detections: Sequence[Sequence[float]] | np.ndarray) -> list[int | None]:
        """Return an id or None for each detected box, and correct the matched targets. Call `update` first."""
        with self._lock:
            described, boxes = self._describe(frame), arguments.places(detections, "detection", (4,))
            visible = {
                row: part for row, box in enumerate(boxes) if (part := arguments.clipped(box, described))
            }
            self._backend.check_frame(described)
            self._resize(described)
            pairs = exclusion.assign(described, self._targets, visible)
            for row, target_id in pairs.items():
                self._correct(self._targets[target_id], described, visible[row])
            return [pairs.get(row) for row in range(len(boxes))]

    def predict(self, target_id: int, time: float) -> Box:
        """Return the box at which a target is expected at `time`, as `Tracker.predict` does."""
        with self._lock:
            return self._target(target_id).predict(self._clock.until(time))

    @property
    def boxes(self) -> dict[int, Box]:
        """By id, the present box."""
        return self._by_id(lambda target: target.box)

    @property
    def scores(self) -> dict[int, float]:
        """By id, how likely it is that the last box is on that very target, from 0 to 1."""
        return self._by_id(lambda target: target.track.score)

    @property
    def states(self) -> dict[int, State]:
        """By id, one of "tracking", "tentative" and "lost"."""
        return self._by_id(lambda target: target.state)

    @property
    def velocities(self) -> dict[int, tuple[float, float]]:
        """By id, (vx, vy) in the image: px a second if times are given, and otherwise px a frame."""
        return self._by_id(self._velocity)

    def _by_id(self, read: Callable[[Target], _Value]) -> dict[int, _Value]:
        with self._lock:
            return {target_id: read(target) for target_id, target in self._targets.items()}

    def _target(self, target_id: int) -> Target:
        if target_id not in self._targets:
            raise ValueError(f"there is no target {target_id!r}; the ids are {list(self._targets)}")
        return self._targets[target_id]


def _hints(hint: Hint) -> Hints:
    is_single = bool(arguments.finite_numbers(hint))
    return Hints(
        arguments.places([hint] if is_single else hint, "hint", (2, 4)), are_detections=not is_single
    )
