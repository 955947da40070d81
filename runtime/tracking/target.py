"""One target's state: followed, lost, or found again and on probation."""

import math
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..config import TrackerConfig
from ..decoders.base import Candidate, Decoder
from ..frames import Frame
from ..geometry import Box, Color, Window
from .palette import ColorHistogram
from .scene import DistractorMemory
from .sweep import sweep
from .trail import Trail

_MIN_SIDE = 2.0  # px
_USUAL_RATE = 0.05  # a frame, at which the usual score follows the present one
_LOWEST_USUAL = 0.55
_LOOKS_WHILE_LOST = 4  # with one more to check a find, a lost frame costs at most five normal ones
_HOME_FRAMES = 20  # after a loss; later, the last place is little likelier than any other
_BRISK = 0.2  # search windows a frame: at this speed the search is moved ahead by half of `momentum`
_GOLDEN_ANGLE = 2.4  # radians: steps of it spread evenly around a circle


class _Look(NamedTuple):
    kind: str  # "home", "hint", "lead", "trail" or "sweep"
    place: Candidate
    windows: list[Window]


class Target:
    """One target. For each frame, `plan` returns the windows to search and `update` takes their maps."""

    def __init__(
        self, backend: Backend, decoder: Decoder, config: TrackerConfig, frame: Frame, box: Box
    ) -> None:
        self._backend, self._config = backend, config
        x, y, w, h = box
        self._last = Candidate(x + w / 2, y + h / 2, w, h, 1.0)  # where it was last seen
        self._velocity = (0.0, 0.0)  # px a frame
        self._fill = _mean_color(backend, frame) if self._config.border == "mean" else None
        template_window = decoder.crop_spec.template_window(*self._last[:4], self._fill)
        self._first = self._recent = self.kernels = backend.embed(frame, template_window)
        self._decoder = decoder.fitted(
            self._last, lambda windows: backend.search(frame, windows, [self.kernels] * len(windows))[0]
        )
        self.staged_template: Any = None
        self.found, self.score = True, 1.0
        self._usual_score = 1.0
        self._frames_unlearned = self._frames_searched = 0
        self._probation = 0  # frames left
        self._palette = ColorHistogram(backend, frame, self._last) if config.color_weight else None
        self._scene = DistractorMemory(backend, self._decoder, frame, self._last)
        self._sweep_points: Iterator[tuple[float, float]] = iter(())
        self._lead: Candidate | None = None  # seen by the sweep, to be confirmed on the next frame
        self._trail: Trail | None = None
        self._looks: list[_Look] = []

    @property
    def box(self) -> Box:
        cx, cy, w, h, _ = self._last
        return cx - w / 2, cy - h / 2, w, h

    def plan(self, frame: Frame, hint: tuple[float, float] | None) -> list[Window]:
        """The windows to search in this frame."""
        places = [("home", self._home())]
        if hint:
            places.append(("hint", Candidate(*hint, *self._last[2:])))
        if not self.found or self._probation:
            if self._lead:
                places.append(("lead", self._lead))
            if not self.found and self._trail and (place := self._trail.next_place):
                places.append(("trail", place))
            places += [("sweep", place) for place in self._sweep(frame, _LOOKS_WHILE_LOST - len(places))]
        self._looks = [
            _Look(kind, place, self._decoder.search_windows(place, self._fill)) for kind, place in places
        ]
        return [window for look in self._looks for window in look.windows]

    def update(self, frame: Frame, maps: Sequence[np.ndarray]) -> None:
        """Take the maps of the planned windows."""
        start = 0
        seen: list[tuple[str, Candidate]] = []
        for look in self._looks:
            centered = look.kind == "hint" or (self.found and look.kind != "sweep")
            seen.append((look.kind, self._decode(frame, look, maps[start:], centered)))
            start += len(look.windows)
        self._lead = None
        if self.found:
            self._follow(frame, [look for look in seen if look[0] in ("home", "hint")])
            if not self.found:
                self._start_trail(frame, maps)
            seen = [look for look in seen if look[0] in ("lead", "sweep")]
        else:
            if self._trail:
                near = (one for kind, one in seen if kind in ("home", "lead"))
                self._trail.extend(dict(seen).get("trail"), filterfalse(self._scene.is_known_lookalike, near))
            self.score = min(seen[0][1].score, self._config.found_above * self._usual_score)
        if seen:
            self._frames_searched += 1
            self._search(frame, seen)

    def learn(self, kernels: np.ndarray) -> None:
        """Take the kernels of the template that was staged on the frame before."""
        config = self._config
        self._recent = self._recent + config.template_lr * (kernels - self._recent)
        self.kernels = self._recent + config.first_template_weight * (self._first - self._recent)
        self.staged_template = None

    def _decode(self, frame: Frame, look: _Look, maps: Sequence[np.ndarray], centered: bool) -> Candidate:
        """The look's own maps come first in `maps`."""
        expected = look.place if look.kind == "trail" else self._last
        cx, cy, w, h, score = self._decoder.decode(
            maps[: len(look.windows)], look.windows, expected, centered
        )
        return Candidate(
            cx, cy, min(max(w, _MIN_SIDE), frame.width), min(max(h, _MIN_SIDE), frame.height), score
        )

    def _follow(self, frame: Frame, seen: list[tuple[str, Candidate]]) -> None:
        config = self._config
        kind, best = max(seen, key=lambda look: look[1].score)
        if best.score < config.doubt_below or self._probation:
            best = self._checked(frame, best)
        # A target that changes loses its score over some frames; one that has gone loses it at once.
        if best.score < max(config.lost_below * self._usual_score, config.gone_below * self._last.score**2):
            if not self._probation:
                self._frames_searched, self._sweep_points = 0, iter(())
            self.found, self.score = False, best.score
            return
        self._move_to(frame, best, jumped=kind != "home")
        if self._probation:
            self._probation = 0 if best.score > config.sure_above * self._usual_score else self._probation - 1
            return
        self._usual_score += _USUAL_RATE * (max(best.score, _LOWEST_USUAL) - self._usual_score)
        self._frames_unlearned += 1
        if best.score > config.learn_above:
            self._scene.observe(frame, self._last)
            if 0 < config.template_interval <= self._frames_unlearned:
                self._frames_unlearned = 0
                if self._palette:
                    self._palette.learn(frame, self._last)
                window = self._decoder.crop_spec.template_window(*self._last[:4], self._fill)
                self.staged_template = self._backend.stage_template(frame, window)

    def _start_trail(self, frame: Frame, maps: Sequence[np.ndarray]) -> None:
        self._trail = None
        if self._scene.is_in_view(frame):  # in another scene, a faint candidate is something else
            glimpse = self._decode(frame, self._looks[0], maps, centered=False)
            self._trail = Trail(self._config, glimpse, self._velocity)

    def _search(self, frame: Frame, seen: list[tuple[str, Candidate]]) -> None:
        config = self._config
        least = max(config.found_above * self._usual_score, self.score + config.margin if self.found else 0)
        # Colors can only lower a score, so a candidate that is too weak already is not checked.
        seen = [(kind, self._checked(frame, one)) for kind, one in seen if one.score >= least]
        may_check = True  # it costs a look, so once a frame
        for kind, candidate in sorted(seen, key=lambda look: -look[1].score):
            if candidate.score < least or (kind != "hint" and self._scene.is_known_lookalike(candidate)):
                continue
            if kind not in ("hint", "sweep") and not self._is_convincing(frame, kind, candidate):
                continue
            elsewhere = kind in ("lead", "home", "trail") and not candidate.is_near(self._last)
            if elsewhere and (not may_check or self._scene.was_already_there(candidate, self.kernels)):
                may_check = False
                continue
            if kind != "sweep":
                self._move_to(frame, candidate, jumped=True)
                self._probation, self._lead = config.probation, None
                return
            self._lead = self._lead or candidate

    def _is_convincing(self, frame: Frame, kind: str, candidate: Candidate) -> bool:
        """The less reason there is to expect the target in a place, the more a find there must score."""
        config, share = self._config, candidate.score / self._usual_score
        is_expected = kind == "trail" or (kind == "home" and self._frames_searched <= _HOME_FRAMES)
        if not is_expected and share < config.found_elsewhere_above:
            return False
        return share >= config.sure_above or self._scene.is_in_view(frame)

    def _checked(self, frame: Frame, candidate: Candidate) -> Candidate:
        if not self._palette:
            return candidate
        likeness = self._palette.likeness(frame, candidate) ** self._config.color_weight
        return candidate._replace(score=candidate.score * likeness)

    def _home(self) -> Candidate:
        """Where the target is most likely to be."""
        last, config, (dx, dy) = self._last, self._config, self._velocity
        _, _, width, height, _ = self._decoder.crop_spec.search_window(*last[:4])
        if self.found:
            # A slow target stays in the window anyway, and its velocity is mostly noise.
            pace = (dx / width) ** 2 + (dy / height) ** 2
            share = config.momentum * pace / (pace + _BRISK**2)
        else:
            # Most lost targets are just out of the window, and the sweep passes there only once a round.
            angle, share = _GOLDEN_ANGLE * self._frames_searched, config.wander
            dx, dy = width * math.cos(angle), height * math.sin(angle)
        return Candidate(last.cx + share * dx, last.cy + share * dy, last.w, last.h, last.score)

    def _move_to(self, frame: Frame, candidate: Candidate, jumped: bool) -> None:
        config, last = self._config, self._last
        dx, dy = candidate.cx - last.cx, candidate.cy - last.cy
        if config.steadiness:
            window = self._looks[0].windows[0]
            crop_px = math.hypot(dx / window.width, dy / window.height) * self._backend.spec.search_size
            gain = crop_px**2 / (crop_px**2 + config.steadiness**2)
            dx, dy = gain * dx, gain * dy
        self._velocity = (
            (0.0, 0.0) if jumped else ((self._velocity[0] + dx) / 2, (self._velocity[1] + dy) / 2)
        )
        self._last = Candidate(
            min(max(last.cx + dx, 0.0), frame.width),
            min(max(last.cy + dy, 0.0), frame.height),
            *candidate[2:],
        )
        self.found, self.score = True, candidate.score

    def _sweep(self, frame: Frame, count: int) -> list[Candidate]:
        config, last = self._config, self._last
        w, h = last.w * config.sweep_zoom, last.h * config.sweep_zoom
        window = self._decoder.crop_spec.search_window(last.cx, last.cy, w, h)
        points = list(islice(self._sweep_points, count))
        if len(points) < count:
            steps = config.sweep_step * window.width, config.sweep_step * window.height
            self._sweep_points = sweep(last.cx, last.cy, *steps, frame.width, frame.height)
            points += islice(self._sweep_points, count - len(points))
        return [Candidate(x, y, w, h, 0.0) for x, y in points]


def _mean_color(backend: Backend, frame: Frame) -> Color:
    blue, green, red = backend.crop(frame, frame.whole, backend.spec.template_size).mean((0, 1)).tolist()
    return blue, green, red
