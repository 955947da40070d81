"""The states of a target, and the one function that moves between them."""

from enum import Enum

from ..config import TrackerConfig

TENTATIVE_THRESHOLD = 0.25  # a score under this is not worth following


class State(str, Enum):
    """What a tracker believes about its target. Each compares equal to its name in lower case."""

    TRACKING = "tracking"  # the box is on the target, and `found` is true
    TENTATIVE = "tentative"  # something is being followed that may be the target
    LOST = "lost"  # nothing like the target is in sight

    def __str__(self) -> str:
        return self.value


def next_state(state: State, score: float, frames_seen: int, config: TrackerConfig) -> State:
    """Return a track's state after a frame.

    Args:
        state: Its state before the frame.
        score: How likely it now is to be on the target.
        frames_seen: Frames since it was last lost, this one included.
        config: The thresholds.
    """
    if state is State.TRACKING and score >= config.lost_threshold:
        return State.TRACKING
    if score >= max(config.found_threshold, config.lost_threshold) and frames_seen >= config.confirm_frames:
        return State.TRACKING
    return State.TENTATIVE if score >= TENTATIVE_THRESHOLD else State.LOST
