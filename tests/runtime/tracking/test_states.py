import pytest

from siamedge import TrackerConfig
from siamedge.runtime.tracking.states import TENTATIVE_THRESHOLD, State, next_state

CONFIG = TrackerConfig(lost_threshold=0.4, found_threshold=0.7, confirm_frames=3)


@pytest.mark.parametrize(
    ("before", "score", "frames_seen", "after"),
    [
        ("tracking", 1.0, 9, "tracking"),
        ("tracking", 0.4, 9, "tracking"),
        ("tracking", 0.39, 9, "tentative"),
        ("tracking", TENTATIVE_THRESHOLD, 9, "tentative"),
        ("tracking", TENTATIVE_THRESHOLD - 0.01, 9, "lost"),
        ("tentative", 0.7, 3, "tracking"),
        ("tentative", 0.69, 99, "tentative"),
        ("tentative", 1.0, 2, "tentative"),
        ("tentative", TENTATIVE_THRESHOLD - 0.01, 99, "lost"),
        ("lost", 1.0, 1, "tentative"),
        ("lost", TENTATIVE_THRESHOLD, 1, "tentative"),
        ("lost", TENTATIVE_THRESHOLD - 0.01, 1, "lost"),
        *((state, float("nan"), 9, "lost") for state in ("tracking", "tentative", "lost")),
    ],
)
def test_each_transition(before, score, frames_seen, after):
    assert next_state(State(before), score, frames_seen, CONFIG) is State(after)


@pytest.mark.parametrize(
    ("settings", "before", "score", "frames_seen", "after"),
    [
        ({"lost_threshold": 0}, "tracking", 0.0, 9, "tracking"),
        ({"confirm_frames": 1}, "lost", 0.99, 1, "tracking"),
        ({"lost_threshold": 0.9, "found_threshold": 0.5}, "tentative", 0.8, 99, "tentative"),
    ],
    ids=["never lost", "found at once", "not found under the score that loses it"],
)
def test_transitions_under_extreme_settings(settings, before, score, frames_seen, after):
    assert next_state(State(before), score, frames_seen, TrackerConfig(**settings)) is State(after)


def test_states_compare_and_print_as_their_names():
    assert list(State) == [str(state) for state in State] == ["tracking", "tentative", "lost"]
