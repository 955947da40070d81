"""Run the tracker over footage, and keep a bounded sample of what its two graphs are fed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from siamedge import MultiTracker
from siamedge.runtime.backends.base import Backend
from siamedge.runtime.frames import Frame
from siamedge.runtime.geometry import Window

from .footage import Clip, spread
from .running import Feed

_EPISODE = 6  # frames for which a set of targets is followed
_TARGETS = 3  # an episode
_CROPS_PER_EPISODE = 8  # kept, on average
_MIN_CONTRAST = 4.0  # gray levels of standard deviation, in the median search crop


class _Reservoir(list[Feed]):
    """A uniform sample of all that is offered."""

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self._capacity, self._rng, self._offered = capacity, rng, 0

    def offer(self, **inputs: np.ndarray) -> None:
        feed = {name: value[None] for name, value in inputs.items()}
        self._offered += 1
        if len(self) < self._capacity:
            self.append(feed)
        elif (slot := self._rng.integers(self._offered)) < self._capacity:
            self[slot] = feed


class _Recorder(Backend):
    def __init__(self, inner: Backend, capacity: int, rng: np.random.Generator) -> None:
        self.name, self.spec, self._inner = inner.name, inner.spec, inner
        self.templates, self.searches = _Reservoir(capacity, rng), _Reservoir(capacity, rng)

    def embed(self, frame: Frame, window: Window) -> np.ndarray:
        self.stage_template(frame, window)
        return self._inner.embed(frame, window)

    def stage_template(self, frame: Frame, window: Window) -> Any:
        self.templates.offer(image=self.crop(frame, window, self.spec.template_size))
        return self._inner.stage_template(frame, window)

    def search(
        self,
        frame: Frame,
        windows: Sequence[Window],
        kernels: Sequence[np.ndarray],
        staged_templates: Sequence[Any] = (),
    ) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray]]:
        for window, own_kernels in zip(windows, kernels, strict=True):
            self.searches.offer(image=self.crop(frame, window, self.spec.search_size), kernels=own_kernels)
        return self._inner.search(frame, windows, kernels, staged_templates)

    def close(self) -> None:
        """Do nothing: the caller closes the wrapped backend."""


def record_crops(backend: Backend, clips: Sequence[Clip], count: int) -> dict[str, list[Feed]]:
    """At most `count` crops for each graph, in random order. Raises ValueError if the footage is blank."""
    rng = np.random.default_rng(0)
    recorder = _Recorder(backend, count, rng)
    episodes = math.ceil(count / _CROPS_PER_EPISODE)
    clips = spread(clips, episodes)
    total = sum(clip.length for clip in clips) or None
    with tqdm(desc="cutting crops", total=total, unit=" frames", leave=False, disable=None) as bar:
        for clip in clips:
            period = max(math.ceil(clip.length * len(clips) / episodes), _EPISODE)
            _play(clip, period, backend, recorder, rng, bar)
    contrasts = [feed["image"].std((1, 2)).max() for feed in recorder.searches]
    if not contrasts or np.median(contrasts) < _MIN_CONTRAST:
        raise ValueError(
            "the footage is blank or nearly so, and ranges measured on it would not fit real scenes; "
            "calibrate on video of what the tracker will see"
        )
    samples = {"template": recorder.templates, "search": recorder.searches}
    return {branch: [kept[i] for i in rng.permutation(len(kept))] for branch, kept in samples.items()}


def _play(
    clip: Clip, period: int, backend: Backend, recorder: Backend, rng: np.random.Generator, bar: tqdm
) -> None:
    """Start an episode every `period` frames."""
    shape = None
    for index, frame in enumerate(clip.frames()):
        bar.update()
        step = index % period
        if step >= _EPISODE:
            continue
        if step == 0 or frame.shape != shape:  # a folder of stills may mix sizes
            tracker, shape = MultiTracker(backend=recorder), frame.shape
            ids = [tracker.add(frame, box) for box in clip.targets(backend, index, frame, _TARGETS, rng)]
        # A hint at a random place adds the kind of crop that a tracker sees while its target is lost.
        anywhere = rng.uniform(0, frame.shape[1::-1]).tolist()
        tracker.update(frame, {ids[step % len(ids)]: anywhere} if ids else None)
