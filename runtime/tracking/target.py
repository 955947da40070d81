"""One target: where to search for it in a frame, and what to make of the results."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal

import numpy as np

from ..backends.base import Backend
from ..decoders.base import Candidate, Decoder, damped
from ..frames import Frame
from ..geometry import Box, Window
from .appearance import Appearance, Detection
from .distractors import Distractors
from .snapshots import Snapshots
from .states import State
from .sweep import sweep
from .track import Track, inside, sigmoid

_PLACES_IN_DOUBT = 4  # with one more to check a find, such a frame costs at most five normal ones
_SAME_OBJECT = 0.5  # box sizes between two centers
_NOTHING = -4.0  # log odds under which a window shows nothing like the target
_ALIKE = 0.0  # log odds above which an object may be the target, or else is a look-alike
_LEARN_THRESHOLD = 0.75  # the score that a frame needs, alone and with those before it, to be learned from
_MAX_SPEED = 0.04  # frame widths a frame, beyond one search window
# The more places the target could be in, the more evidence a find needs: up to these log odds more.
_FOLLOWED_PENALTY, _SEARCHED_PENALTY = 2.0, 3.0
_PENALTY_FRAMES, _PENALTY_WINDOWS = 20, 1 / 3  # the time, or the distance, at which half of that is due

_Reason = Literal["track", "hint", "lead", "sweep"]


class Target:
    """A frame is `plan`, one search by the backend for all targets together, `update`, and `learn`.

    The main track gives the box. While it is in doubt, the frame is swept, and the best find is followed unreported
    as the lead. A lead that is confirmed becomes the main track.
    """

    def __init__(self, backend: Backend, decoder: Decoder, frame: Frame, box: Box) -> None:
        self._backend, self._decoder, self._config = backend, decoder, decoder.config
        x, y, w, h = box
        self._last_found = Candidate(x + w / 2, y + h / 2, w, h, 1.0)
        self._frames_missing = 0
        self.track = Track.given(self._last_found, 4.0, self._config)
        self._lead: Track | None = None
        self.appearance = Appearance(backend, decoder, frame, self._last_found)
        self._distractors = Distractors()
        self._snapshots = Snapshots(backend, frame, self._last_found)
        self._sweep_points: Iterator[tuple[float, float]] = iter(())
        self._places: list[tuple[_Reason, Candidate, list[Window]]] = []
        self._detections: list[Detection] = []  # all of this frame's
        self._followed: Detection | None = None  # the main track's among them

    @property
    def state(self) -> State:
        return State.TENTATIVE if self._lead else self.track.state

    @property
    def found(self) -> bool:
        return self.track.state is State.TRACKING

    @property
    def box(self) -> Box:
        return self.track.box.corner_box

    def plan(self, frame: Frame, hint: tuple[float, float] | None) -> list[Window]:
        """Return the windows to search in this frame."""
        places: list[tuple[_Reason, Candidate]] = [("track", self.track.predict(self._decoder))]
        if hint:
            places.append(("hint", Candidate(*hint, *self._last_found[2:])))
        if self._lead:
            places.append(("lead", self._lead.predict(self._decoder)))
        if not self.found:
            places += [("sweep", place) for place in self._sweep(frame, _PLACES_IN_DOUBT - len(places))]
        self._places = [(reason, place, self.appearance.search_windows(place)) for reason, place in places]
        return [window for _, _, windows in self._places for window in windows]

    def update(self, frame: Frame, maps: Sequence[np.ndarray], is_taken: Callable[[Candidate], bool]) -> None:
        """Take the maps of the planned windows. `is_taken` says whether a candidate is another target."""
        seen: dict[_Reason, list[Detection]] = {"track": [], "hint": [], "lead": [], "sweep": []}
        start = 0
        for reason, place, windows in self._places:
            expected = self._last_found if reason == "sweep" else place
            own, start = maps[start : start + len(windows)], start + len(windows)
            seen[reason] += self.appearance.detect(own, windows, expected, centered=reason != "sweep")
        self._detections = [detection for detections in seen.values() for detection in detections]
        was_found, box = self.found, self.track.box
        expected = box._replace(cx=box.cx + self.track.vx, cy=box.cy + self.track.vy)

        def is_free(detection: Detection) -> bool:
            return not (self._distractors.explains(detection.box, expected) or is_taken(detection.box))

        self._follow(frame, self._choose(seen["track"], is_free))
        if hinted := [detection for detection in seen["hint"] if not is_taken(detection.box)]:
            self._take_hint(frame, max(hinted, key=_rank))
        if self.found:
            self._lead = None
        elif not was_found:
            followed = max(filter(is_free, seen["lead"]), key=_rank, default=None)
            self._search(frame, followed, list(filter(is_free, self._detections)))

    def learn(self, frame: Frame) -> None:
        """Remember what the frame showed. Nothing is learned of the target's appearance while it is in doubt."""
        track, followed = self.track, self._followed
        is_sure = False
        if self.found and followed:
            self._last_found, self._frames_missing, self._sweep_points = track.box, 0, iter(())
            if is_sure := min(track.score, sigmoid(followed.log_odds)) >= _LEARN_THRESHOLD:
                self.appearance.learn(frame, track.box, followed.features)
                self._snapshots.update(frame, track.box, self._places[0][2][0])
        else:
            self._frames_missing += 1
        boxes = [track.box]
        for box, _, log_odds, _ in self._detections:
            if log_odds > _ALIKE and all(other.distance_to(*box[:2]) > _SAME_OBJECT for other in boxes):
                boxes.append(box)
        self._distractors.update(track, boxes[1:], may_add=is_sure)

    def _choose(self, detections: list[Detection], is_free: Callable[[Detection], bool]) -> Detection | None:
        """The one that continues the main track."""
        if not self._config.lost_threshold:
            return detections[0]
        if self.found and len(alike := [one for one in detections if one.log_odds > _ALIKE]) > 1:
            crossed = [
                one
                for one in alike
                if self._distractors.has_crossed(one.box, [other.box for other in alike if other is not one])
            ]
            detections = crossed or detections
        best = max(filter(is_free, detections), key=_rank, default=None)
        return best if best and best.log_odds > _NOTHING else None

    def _follow(self, frame: Frame, detection: Detection | None) -> None:
        self._followed = detection
        if not detection:
            self.track.lose()
            return
        penalty = _FOLLOWED_PENALTY * damped(self._frames_missing, _PENALTY_FRAMES)
        self.track.weigh(detection.log_odds - penalty, self._config)
        if self.track.state is not State.LOST:
            self.track.move(detection.box, frame, self._decoder)

    def _take_hint(self, frame: Frame, hinted: Detection) -> None:
        """The caller asked for this place, so a good enough match there counts at once, however far away."""
        if self.found and self._followed and self._followed.log_odds >= hinted.log_odds:
            return
        is_new = not self.found or self.track.box.distance_to(*hinted.box[:2]) > _SAME_OBJECT
        if is_new and sigmoid(hinted.log_odds) >= self._config.found_threshold:
            self._switch(Track.given(inside(hinted.box, frame), hinted.log_odds, self._config), hinted)

    def _search(self, frame: Frame, followed: Detection | None, detections: list[Detection]) -> None:
        """Carry the lead on to `followed`, or replace it with a better find. Take it once it is confirmed."""
        leads: list[tuple[Track, Detection]] = []
        if self._lead and followed:
            self._lead.move(followed.box, frame, self._decoder)
            leads.append((self._lead, followed))
        leads += [(Track(inside(one.box, frame)), one) for one in detections if one.log_odds > _ALIKE]
        for lead, detection in leads:
            lead.weigh(detection.log_odds - self._search_penalty(frame, lead.box), self._config)
        leads = [
            (lead, detection)
            for lead, detection in leads
            if lead.state is not State.LOST and self.track.box.distance_to(*lead.box[:2]) > _SAME_OBJECT
        ]
        self._lead = None
        if not leads:
            return
        lead, detection = max(leads, key=lambda pair: pair[0].log_odds)
        if lead.state is State.TENTATIVE:
            self._lead = lead
        elif self._was_already_there(detection):
            self._distractors.add(lead.box, self.track.box)
        else:
            self._switch(lead, detection)

    def _search_penalty(self, frame: Frame, find: Candidate) -> float:
        last = self._last_found
        width, height = self._decoder.crop_spec.search_window(*last[:4])[2:4]
        dx, dy = find.cx - last.cx, find.cy - last.cy
        if math.hypot(dx, dy) > max(width, height) + _MAX_SPEED * frame.width * self._frames_missing:
            return math.inf
        windows = math.hypot(dx / width, dy / height)
        spread = math.hypot(self._frames_missing / _PENALTY_FRAMES, windows / _PENALTY_WINDOWS)
        return _SEARCHED_PENALTY * damped(spread, 1)

    def _was_already_there(self, find: Detection) -> bool:
        """Whether something about as like the target stood here while the target was elsewhere."""
        box, appearance = find.box, self.appearance
        if box.is_near(self._last_found):
            return False
        snapshot, windows = self._snapshots.of(box), appearance.search_windows(box)
        located = [snapshot.locate(window) for window in windows]
        maps, _ = self._backend.search(snapshot.frame, located, [appearance.kernels] * len(windows))
        least = min(find.log_odds, 6.0) - 2  # a snapshot is blurred
        return any(
            before.log_odds > least and before.box.is_near(box) and not before.box.is_near(snapshot.target)
            for before in appearance.detect(maps, windows, box, centered=True)
        )

    def _switch(self, track: Track, detection: Detection) -> None:
        self.track, self._followed = track, detection
        self._distractors.clear()  # their places were relative to the old track

    def _sweep(self, frame: Frame, count: int) -> list[Candidate]:
        last, decoder = self._last_found, self._decoder
        w, h = last.w * decoder.sweep_zoom, last.h * decoder.sweep_zoom
        points = list(islice(self._sweep_points, count))
        if len(points) < count:
            width, height = decoder.crop_spec.search_window(last.cx, last.cy, w, h)[2:4]
            steps = decoder.sweep_step * width, decoder.sweep_step * height
            self._sweep_points = chain([last[:2]], sweep(last.cx, last.cy, *steps, frame.width, frame.height))
            points += islice(self._sweep_points, count - len(points))
        return [Candidate(x, y, w, h, 0.0) for x, y in points]


def _rank(detection: Detection) -> float:
    return detection.rank
