"""One target's state, and the rules by which it is followed, lost and found."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from .backends.base import Backend
from .decoders.base import Decoder, Sighting
from .frames import Frame
from .geometry import Box, Colour, Window
from .scene import Scene
from .sweep import sweep

_MIN_SIDE = 2.0  # px
_LOOKS_WHILE_LOST = 4  # with one more to check a find, a lost frame costs at most five normal ones


@dataclass(frozen=True)
class Rules:
    lost_below: float = 0.3  # scores
    found_above: float = 0.4  # to be found again where it was lost
    found_elsewhere_above: float = 0.55
    learn_above: float = 0.5
    learn_every: int = 5  # frames; 0 keeps the first template
    learn_rate: float = 0.1
    first_share: float = 0.5  # of the kernels, for the first template
    momentum: float = 0.7  # share of the smoothed velocity by which the search is moved ahead
    steadiness: float = 0.4  # px of the crop: moves smaller than this are mostly noise, and are damped
    sweep_step: float = 0.7  # of a search window
    sweep_zoom: float = 1.2  # the sweep's windows show this much more than the tracker's
    border: str = "edge"  # what lies outside the frame; or "mean", for the first frame's mean colour


class Target:
    """A frame is `plan`, one search of the back end for all targets together, then `absorb`."""

    def __init__(self, backend: Backend, decoder: Decoder, rules: Rules, frame: Frame, box: Box) -> None:
        self._backend, self._decoder, self._rules = backend, decoder, rules
        x, y, w, h = box
        self._last = Sighting(x + w / 2, y + h / 2, w, h, 1.0)  # where it was last seen
        self._velocity = (0.0, 0.0)  # px a frame
        self._fill = _mean_colour(backend, frame) if self._rules.border == "mean" else None
        self._first = self._recent = self.kernels = backend.embed(frame, self._template_window())
        self.staged_template: Any = None
        self.found, self.score = True, 1.0
        self._frames_found = 0
        self._scene = Scene(backend, decoder)
        self._near: Iterator[tuple[float, float]] = iter(())
        self._far: Iterator[tuple[float, float]] = iter(())
        self._lead: Sighting | None = None  # seen by the sweep, to be confirmed on the next frame
        self._looks: list[tuple[str, Sighting, list[Window]]] = []

    @property
    def box(self) -> Box:
        cx, cy, w, h, _ = self._last
        return cx - w / 2, cy - h / 2, w, h

    def plan(self, frame: Frame, hint: tuple[float, float] | None) -> list[Window]:
        """The windows to search in this frame."""
        last, momentum = self._last, self._rules.momentum
        ahead = Sighting(
            last.cx + momentum * self._velocity[0], last.cy + momentum * self._velocity[1], *last[2:]
        )
        places = [("home", ahead)]
        if hint:
            places.append(("hint", Sighting(*hint, *last[2:])))
        if not self.found:
            if self._lead:
                places.append(("lead", self._lead))
            places += [("sweep", place) for place in self._sweep(frame, _LOOKS_WHILE_LOST - len(places))]
        self._looks = [
            (kind, place, self._decoder.search_windows(place, self._fill)) for kind, place in places
        ]
        return [window for _, _, windows in self._looks for window in windows]

    def absorb(self, frame: Frame, maps: Sequence[np.ndarray]) -> None:
        """Take the maps of the planned windows."""
        rules, start = self._rules, 0
        seen: list[tuple[str, Sighting]] = []
        for kind, _, windows in self._looks:
            own_maps, start = maps[start : start + len(windows)], start + len(windows)
            expected = self._last
            seen.append((kind, self._decoder.decode(own_maps, windows, expected, kind != "sweep")))
        self._lead = None
        home = seen[0][1]
        self.score = home.score
        if self.found:
            kind, best = max(seen, key=lambda look: look[1].score)
            if best.score >= rules.lost_below:
                self._move_to(frame, best, jumped=kind != "home")
            else:
                self.found, self._near, self._far = False, iter(()), iter(())
            return
        needs = {"home": rules.found_above, "hint": rules.found_above, "lead": rules.found_elsewhere_above}
        checked = False
        for kind, sighting in sorted(seen, key=lambda look: -look[1].score):
            if sighting.score < needs.get(kind, rules.found_above):
                continue
            if kind != "hint" and self._scene.is_known_lookalike(sighting):
                continue
            if kind == "sweep":
                self._lead = self._lead or sighting
                continue
            if kind == "lead":
                checked = True
                if self._scene.was_already_there(sighting, self.kernels):
                    continue
            self._move_to(frame, sighting, jumped=True)
            return
        self._velocity = (0.0, 0.0)

    def learn(self, kernels: np.ndarray) -> None:
        """Take the kernels of the template that was staged on the frame before."""
        rules = self._rules
        self._recent = self._recent + rules.learn_rate * (kernels - self._recent)
        self.kernels = self._recent + rules.first_share * (self._first - self._recent)
        self.staged_template = None

    def _move_to(self, frame: Frame, sighting: Sighting, jumped: bool) -> None:
        rules, last = self._rules, self._last
        dx, dy = sighting.cx - last.cx, sighting.cy - last.cy
        if rules.steadiness:
            window = self._looks[0][2][0]
            crop_px = math.hypot(dx / window.width, dy / window.height) * self._backend.spec.search_size
            gain = crop_px**2 / (crop_px**2 + rules.steadiness**2)
            dx, dy = gain * dx, gain * dy
        self._velocity = (
            (0.0, 0.0) if jumped else ((self._velocity[0] + dx) / 2, (self._velocity[1] + dy) / 2)
        )
        self._last = Sighting(
            min(max(last.cx + dx, 0.0), frame.width),
            min(max(last.cy + dy, 0.0), frame.height),
            min(max(sighting.w, _MIN_SIDE), frame.width),
            min(max(sighting.h, _MIN_SIDE), frame.height),
            sighting.score,
        )
        self.found, self.score, self._lead = True, sighting.score, None
        self._frames_found += 1
        if sighting.score > rules.learn_above:
            self._scene.observe(frame, self._last)
            if rules.learn_every and self._frames_found % rules.learn_every == 0:
                self.staged_template = self._backend.stage_template(frame, self._template_window())

    def _template_window(self) -> Window:
        return self._decoder.framing.template_window(*self._last[:4], self._fill)

    def _sweep(self, frame: Frame, count: int) -> list[Sighting]:
        rules, last = self._rules, self._last
        w, h = last.w * rules.sweep_zoom, last.h * rules.sweep_zoom
        window = self._decoder.framing.search_window(last.cx, last.cy, w, h)
        points = list(islice(self._far, count))
        if len(points) < count:
            steps = rules.sweep_step * window.width, rules.sweep_step * window.height
            self._far = sweep(last.cx, last.cy, *steps, frame.width, frame.height)
            points += islice(self._far, count - len(points))
        return [Sighting(x, y, w, h, 0.0) for x, y in points]


def _mean_colour(backend: Backend, frame: Frame) -> Colour:
    blue, green, red = backend.crop(frame, frame.whole, backend.spec.template_size).mean((0, 1)).tolist()
    return blue, green, red
