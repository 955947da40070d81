"""One target: where to search for it in a frame, and what to make of the results."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..decoders.base import Candidate, Decoder
from ..frames import Frame
from ..geometry import Box, Window, iou
from ..motion import Clock, Warp
from .appearance import Appearance, Detection
from .distractors import Distractors
from .path import MAX_EXTRAPOLATION
from .search import FULL_PENALTY, Search
from .snapshots import Snapshot, Snapshots
from .states import State
from .track import CERTAIN, Track, inside, sigmoid

_PLACES_IN_DOUBT = 4  # with one more to check a find, such a frame costs at most five normal ones
_SAME_OBJECT = 0.5  # box sizes between two centers
_LOOKALIKE_SPEED = 0.03  # box sizes a tick, by which one may have moved since a snapshot
_OUT_OF_SIGHT = 3  # frame sizes
_MAX_RECOGNIZED = 8  # the nearest detections that a missing target is compared with, at a search each
_LONG_STEP = 4  # ticks
# In log odds:
_NOTHING = -1.6  # under this, a window shows nothing like the target
_ALIKE = -0.4  # above this, an object is the target or a look-alike
_PLAIN = 0.2  # a frame that is learned from has this, alone and with those before it
_CLEARLY_BETTER = 0.5  # between two objects

_Reason = Literal["track", "hint", "lead", "sweep"]


class Hints(NamedTuple):
    boxes: Sequence[Box] = ()  # a point has no size
    are_detections: bool = False  # a list of objects, which the target need not be among


class Target:
    """A frame is `advance`, `plan`, one search by the backend for all targets together, `update`, and `learn`.

    The main track gives the box. While it is in doubt, the frame is searched, and the best find is followed
    unreported as the lead. A lead that is confirmed becomes the main track.
    """

    def __init__(self, backend: Backend, decoder: Decoder, appearance: Appearance, box: Candidate) -> None:
        """The target starts as lost for a long time, near `box`, until `place` says where it is."""
        self._backend, self._decoder, self._config = backend, decoder, decoder.config
        self.appearance, self.track = appearance, Track(box)
        self.search = Search(decoder, box)
        self.search.ticks_missing = MAX_EXTRAPOLATION
        self._lead: Track | None = None
        self._distractors, self._snapshots = Distractors(), Snapshots(backend)
        self._turn: Warp | None = None  # camera motion that has not been applied yet
        # Of the present frame:
        self._clock, self._hints = Clock(), Hints()
        self._places: list[tuple[_Reason, Candidate, list[Window]]] = []
        self._detections: list[Detection] = []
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

    def predict(self, ticks: float) -> Box:
        """Return the box that is expected so long after the last frame."""
        path = self.search.path
        box = self.track.box if self.found else path.now
        return box.moved(
            path.image_velocity, min(max(ticks, -MAX_EXTRAPOLATION), MAX_EXTRAPOLATION)
        ).corner_box

    def place(self, frame: Frame, box: Candidate) -> None:
        """The caller says that the target is at this box."""
        self._switch(Track.given(box, CERTAIN, self._config), None)
        self.search.reset(box)
        self._snapshots.update(frame, box, self.appearance.search_windows(box)[0])

    def correct(self, frame: Frame, box: Candidate) -> None:
        """Move to the target's true box, and learn from it."""
        self.appearance.correct(frame, box)
        # If the frame was not the last one tracked, the box has moved in a time that nobody has given.
        self.search.path.skips_next = self.track.box.distance_to(box.cx, box.cy) > _SAME_OBJECT / 10
        self.place(frame, box)

    def advance(self, frame: Frame, clock: Clock, camera: Warp | None) -> None:
        """Go on to the next frame's time, and follow the camera's motion."""
        self._clock = clock
        self.appearance.advance(frame)
        if camera:
            # A box far outside the frame cannot be mapped there and back, so the motion waits for its return.
            turn = self._turn.then(camera) if self._turn else camera
            is_far = turn.sends_away(self.track.box, _OUT_OF_SIGHT * max(frame.width, frame.height))
            self._turn, camera = (turn, None) if is_far else (None, turn)
        self.search.path.advance(clock.step, camera)
        if camera:
            self._warp(camera)

    def resize(self, warp: Warp) -> None:
        self.search.path.warp(warp)
        self._warp(warp)

    def plan(self, frame: Frame, hints: Hints) -> list[Window]:
        """Return the windows to search in this frame."""
        step, (*_, w, h, _) = self._clock.step, self.search.last_found
        places: list[tuple[_Reason, Candidate]] = [("track", self.track.predict(self._decoder, step))]
        if self._lead:
            places.append(("lead", self._lead.predict(self._decoder, step)))
        if not self.found:
            count = _PLACES_IN_DOUBT - len(places) - bool(hints.boxes)
            places += [("sweep", place) for place in self.search.places(frame, self.track.box, count)]
        for box in map(Candidate.of, hints.boxes):
            places.append(("hint", box if min(box.w, box.h) >= 1 else box._replace(w=w, h=h)))
        self._hints, self._places = hints, []
        for reason, place in places:
            place = inside(place, frame)
            self._places.append((reason, place, self.appearance.search_windows(place)))
        return [window for _, _, windows in self._places for window in windows]

    def update(self, frame: Frame, maps: Sequence[np.ndarray], is_taken: Callable[[Candidate], bool]) -> None:
        """Take the maps of the planned windows. `is_taken` says whether a candidate is another target."""
        seen: dict[_Reason, list[Detection]] = {"track": [], "hint": [], "lead": [], "sweep": []}
        start = 0
        for reason, place, windows in self._places:
            expected = inside(self.search.last_found, frame) if reason == "sweep" else place
            own, start = maps[start : start + len(windows)], start + len(windows)
            seen[reason] += self.appearance.detect(own, windows, expected, centered=reason != "sweep")
        self._detections = [detection for detections in seen.values() for detection in detections]
        was_found, track = self.found, self.track
        expected = track.box.moved((track.vx, track.vy), self._clock.step)

        def is_free(detection: Detection) -> bool:
            box = detection.box
            return not (self._distractors.explains(box, expected, self._clock.step) or is_taken(box))

        self._follow(frame, self._choose(frame, seen["track"], is_free))
        if seen["hint"]:
            allowed = filter(is_free, seen["hint"]) if self._hints.are_detections else seen["hint"]
            self._take_hint(frame, [one for one in allowed if not is_taken(one.box)])
        if self.found:
            self._lead = None
        elif not was_found:
            followed = max(filter(is_free, seen["lead"]), key=_rank, default=None)
            self._search(frame, followed, list(filter(is_free, self._detections)))

    def learn(self, frame: Frame) -> None:
        """Remember what the frame showed. Nothing is learned of the target's appearance while it is in doubt."""
        track, followed, search = self.track, self._followed, self.search
        is_plain = False
        if self.found and followed:
            search.reset(track.box)
            is_plain = min(track.log_odds, followed.log_odds) >= _PLAIN or not self._config.lost_threshold
            if is_plain:
                self.appearance.learn(frame, track.box, followed.features)
                self._snapshots.update(frame, track.box, self._places[0][2][0])
        else:
            # A stuck clock must not stop the search from widening.
            search.ticks_missing += self._clock.step or 1
            if self._snapshots.lose_color(frame) and (snapshot := self._snapshots.sharpest):
                # What the target looked like before the doubt, as the camera would show it now.
                self.appearance.remember(*self._look_back(snapshot, snapshot.target_now), snapshot.target_now)
        boxes = [track.box]
        for box, _, log_odds, _ in self._detections:
            if log_odds > _ALIKE and all(other.distance_to(*box[:2]) > _SAME_OBJECT for other in boxes):
                boxes.append(box)
        self._distractors.update(track, boxes[1:], self._clock.step, may_add=is_plain)
        if is_plain and self._clock.step and not self._distractors.is_crossing(track.box):
            search.path.skips_next |= self._clock.is_guess
            search.path.observe(track.box)

    def recognize(self, frame: Frame, boxes: Sequence[Candidate]) -> list[float]:
        """Return for each box the log odds that it is the target, or minus infinity unless that is sure enough."""
        ahead, odds = self.search.path.now, [-np.inf] * len(boxes)
        nearest = sorted(range(len(boxes)), key=lambda index: ahead.distance_to(*boxes[index][:2]))
        for index in nearest[:_MAX_RECOGNIZED]:
            own = [one for one in self.appearance.look(frame, boxes[index]) if boxes[index].is_near(one.box)]
            best = max(own, key=_rank, default=None)
            if best and self._is_convincing(best, FULL_PENALTY) and not self._was_already_there(best):
                odds[index] = best.log_odds
        return odds

    def _choose(
        self, frame: Frame, detections: list[Detection], is_free: Callable[[Detection], bool]
    ) -> Detection | None:
        """The one that continues the main track."""
        if not self._config.lost_threshold:
            return detections[0]
        if self._turn or self.track.box.distance_to(*inside(self.track.box, frame)[:2]) > 1:
            return None  # the camera has turned away from it
        if self.found and self._distractors.is_crossing(self.track.box):
            # Appearance cannot say which comes out as the target. It is the one that has kept going.
            ahead, alike = self.search.path.now, [one for one in detections if one.log_odds > _ALIKE]
            if len(alike) > 1:
                return min(alike, key=lambda one: ahead.distance_to(*one.box[:2]))
        best = max(filter(is_free, detections), key=_rank, default=None)
        if not best or best.log_odds < _NOTHING:
            return None
        # After a gap in the video, the target's path may end at a look-alike.
        has_leaped = self._clock.step > _LONG_STEP and self.track.box.distance_to(*best.box[:2]) > 2
        return None if has_leaped and self._was_already_there(best) else best

    def _follow(self, frame: Frame, detection: Detection | None) -> None:
        self._followed = detection
        if not detection:
            self.track.lose()
            return
        self.track.weigh(detection.log_odds - self.search.followed_penalty, self._config)
        if self.track.state is not State.LOST:
            self.track.move(detection.box, frame, self._decoder, self._clock)

    def _take_hint(self, frame: Frame, hinted: list[Detection]) -> None:
        """The caller asked for these places, so a good enough match there counts at once, however far away."""
        best = max(hinted, key=lambda detection: detection.log_odds, default=None)
        if not best or not self._is_convincing(best, FULL_PENALTY if self._hints.are_detections else 0):
            return
        is_here = best.box.is_near(self.track.box)
        if self.found and self._followed:
            if iou(best.box.corner_box, self.box) > 0.5:
                return
            # The same object at another size needs no lead, but an equal elsewhere is a look-alike.
            if best.log_odds - self._followed.log_odds < (
                -_CLEARLY_BETTER / 2 if is_here else _CLEARLY_BETTER
            ):
                return
        if is_here or not (self._hints.are_detections and self._was_already_there(best)):
            self._switch(Track.given(inside(best.box, frame), best.log_odds, self._config), best)

    def _is_convincing(self, detection: Detection, penalty: float) -> bool:
        return sigmoid(detection.log_odds - penalty) >= self._config.found_threshold

    def _search(self, frame: Frame, followed: Detection | None, detections: list[Detection]) -> None:
        """Carry the lead on to `followed`, or replace it with a better find. Take it once it is confirmed."""
        leads: list[tuple[Track, Detection]] = []
        if self._lead and followed:
            self._lead.move(followed.box, frame, self._decoder, self._clock)
            leads.append((self._lead, followed))
        leads += [(Track(inside(one.box, frame)), one) for one in detections if one.log_odds > _ALIKE]
        for lead, detection in leads:
            lead.weigh(detection.log_odds - self.search.penalty(frame, lead.box), self._config)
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

    def _was_already_there(self, find: Detection) -> bool:
        """Whether something about as like the target stood here while the target was elsewhere."""
        box = find.box
        if box.is_near(self.search.last_found) or not (snapshot := self._snapshots.of(box)):
            return False
        reach = 1 + _LOOKALIKE_SPEED * self.search.ticks_missing
        return any(
            before.log_odds > min(find.log_odds, CERTAIN) - _CLEARLY_BETTER
            and box.distance_to(*before.box[:2]) < reach
            and not snapshot.locate(before.box).is_near(snapshot.target)
            for before in self.appearance.detect(*self._look_back(snapshot, box), box, centered=True)
        )

    def _look_back(self, snapshot: Snapshot, place: Candidate) -> tuple[Sequence[np.ndarray], list[Window]]:
        """Search a snapshot around a place of the present frame. The windows are the present frame's too."""
        windows = self.appearance.search_windows(place)
        located = [snapshot.locate_window(window) for window in windows]
        return self._backend.search(snapshot.frame, located, [self.appearance.kernels] * len(windows))[
            0
        ], windows

    def _switch(self, track: Track, detection: Detection | None) -> None:
        if self.track.box.is_near(track.box) and self.found:
            track.vx, track.vy = self.track.vx, self.track.vy
        else:
            self._distractors.clear()  # their places were relative to the old track
        self.track, self._followed, self._lead, self._turn = track, detection, None, None
        self.search.path.restart(track.box)

    def _warp(self, warp: Warp) -> None:
        self._distractors.warp(warp, self.track.box)
        for part in (self.track, self._lead, self.search, self._snapshots):
            if part:
                part.warp(warp)


def _rank(detection: Detection) -> float:
    return detection.rank
