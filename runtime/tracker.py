"""`Tracker` and `MultiTracker`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .backends import open_backend
from .backends.base import Backend
from .config import TrackerConfig
from .decoders import decoder_for
from .frames import ChannelOrder, Frame, Image, check_color, describe_frame
from .geometry import Box
from .model import ModelSpec, load_model
from .tracking import exclusion
from .tracking.states import State
from .tracking.target import Target

MAX_TARGETS = 1024
_Self = TypeVar("_Self", bound="_Tracking")


class _Tracking:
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
        self._frame_size = (0, 0)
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

    def _describe(self, pixels: Image, continues: bool) -> Frame:
        if self._closed:
            raise RuntimeError("the tracker is closed")
        frame = describe_frame(pixels, self._color)
        if continues and (frame.width, frame.height) != self._frame_size:
            raise ValueError(
                f"the frame is {frame.width}x{frame.height}, but tracking began on {self._frame_size[0]}x"
                f"{self._frame_size[1]}; resize it, or start again on this size"
            )
        return frame

    def _start(self, target_id: int, frame: Frame, box: Sequence[float]) -> None:
        self._targets[target_id] = Target(self._backend, self._decoder, frame, _visible_part(box, frame))
        self._frame_size = frame.width, frame.height

    def _advance(self, pixels: Image, hints: Mapping[int, Sequence[float] | None]) -> None:
        frame = self._describe(pixels, continues=bool(self._targets))
        points = {target_id: _hint_point(hint) for target_id, hint in hints.items() if hint is not None}
        plans = [(target, target.plan(frame, points.get(key))) for key, target in self._targets.items()]
        if not plans:
            return
        learners = [target for target, _ in plans if target.appearance.staged_template is not None]
        maps, templates = self._backend.search(
            frame,
            [window for _, windows in plans for window in windows],
            [target.appearance.kernels for target, windows in plans for _ in windows],
            [target.appearance.staged_template for target in learners],
        )
        for target, kernels in zip(learners, templates, strict=True):
            target.appearance.update_template(kernels)
        targets, start = list(self._targets.values()), 0
        for (target, windows), is_taken in zip(plans, exclusion.claims(targets), strict=True):
            target.update(frame, maps[start : start + len(windows)], is_taken)
            start += len(windows)
        exclusion.separate(targets)
        for target in targets:
            target.learn(frame)


class Tracker(_Tracking):
    """Follows one target, with the calls of OpenCV's trackers. Boxes are (x, y, w, h)."""

    def init(self, frame: Image, box: Sequence[float]) -> None:
        """Start tracking `box`, (x, y, w, h) in px. A bad frame or box raises ValueError and changes nothing."""
        with self._lock:
            self._start(0, self._describe(frame, continues=False), box)

    def update(self, frame: Image, hint: Sequence[float] | None = None) -> tuple[bool, Box]:
        """Track the target into the next frame, and return (found, box).

        `found` is true in the state "tracking" alone. Otherwise the box is a guess, or the last known one.
        `hint` is one more place to look, as an (x, y) point or a box.
        """
        with self._lock:
            if not self._targets:
                raise RuntimeError("call init(frame, box) before update")
            self._advance(frame, {0: hint})
            return self._targets[0].found, self._targets[0].box

    @property
    def score(self) -> float:
        """How likely it is that the last box is on this very target, from 0 to 1."""
        return self._targets[0].track.score if self._targets else 0.0

    @property
    def state(self) -> State:
        """One of "tracking", "tentative" and "lost"."""
        return self._targets[0].state if self._targets else State.LOST


class MultiTracker(_Tracking):
    """Follows many targets as one batch. Two ids never report the same object: the less certain one is lost."""

    _next_id = 0

    def add(self, frame: Image, box: Sequence[float]) -> int:
        """Start tracking one more `box`, (x, y, w, h) in px, and return its id. Ids are never reused."""
        with self._lock:
            if len(self._targets) >= MAX_TARGETS:
                raise ValueError(f"a MultiTracker follows at most {MAX_TARGETS} targets; remove some")
            self._start(self._next_id, self._describe(frame, continues=bool(self._targets)), box)
            self._next_id += 1
            return self._next_id - 1

    def remove(self, target_id: int) -> None:
        """Stop tracking a target. An unknown id raises ValueError."""
        with self._lock:
            self._check_id(target_id)
            del self._targets[target_id]

    def update(
        self, frame: Image, hints: Mapping[int, Sequence[float] | None] | None = None
    ) -> dict[int, tuple[bool, Box]]:
        """Track every target into the next frame, and return (found, box) by id. `hints` are by id too."""
        with self._lock:
            for target_id in hints or ():
                self._check_id(target_id)
            self._advance(frame, hints or {})
            return {target_id: (target.found, target.box) for target_id, target in self._targets.items()}

    @property
    def scores(self) -> dict[int, float]:
        """By id, how likely it is that the last box is on that very target, from 0 to 1."""
        with self._lock:
            return {target_id: target.track.score for target_id, target in self._targets.items()}

    @property
    def states(self) -> dict[int, State]:
        """By id, one of "tracking", "tentative" and "lost"."""
        with self._lock:
            return {target_id: target.state for target_id, target in self._targets.items()}

    def _check_id(self, target_id: int) -> None:
        if target_id not in self._targets:
            raise ValueError(f"there is no target {target_id!r}; the ids are {list(self._targets)}")


def _finite_numbers(values: Any) -> list[float]:
    """Empty for anything but a flat run of finite numbers."""
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        return []
    return numbers.tolist() if numbers.ndim == 1 and np.isfinite(numbers).all() else []


def _visible_part(box: Sequence[float], frame: Frame) -> Box:
    numbers = _finite_numbers(box)
    if len(numbers) != 4:
        raise ValueError(f"a box is four finite numbers (x, y, w, h); received {box!r}")
    x, y, w, h = numbers
    if min(w, h) < 1:
        raise ValueError(f"a box (x, y, w, h) must be at least 1 px wide and high; received {tuple(numbers)}")
    left, top, right, bottom = max(x, 0.0), max(y, 0.0), min(x + w, frame.width), min(y + h, frame.height)
    if min(right - left, bottom - top) < 1 - 1e-6:
        raise ValueError(f"the box {tuple(numbers)} lies outside the {frame.width}x{frame.height} frame")
    return left, top, right - left, bottom - top


def _hint_point(hint: Sequence[float]) -> tuple[float, float]:
    numbers = _finite_numbers(hint)
    if len(numbers) not in (2, 4):
        raise ValueError(
            f"a hint is a point (x, y) or a box (x, y, w, h) of finite numbers; received {hint!r}"
        )
    x, y, w, h = (*numbers, 0.0, 0.0)[:4]
    return x + w / 2, y + h / 2
