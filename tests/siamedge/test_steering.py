import math

import pytest

from siamedge.steering import STILL, Steering

SIZE, AT_THE_RIGHT_EDGE = (200, 100), (195, 45, 10, 10)


def test_rates_point_to_the_target_and_are_limited():
    assert Steering(90, gain=1).rates(True, AT_THE_RIGHT_EDGE, 0, SIZE) == pytest.approx((45, 0))
    assert Steering(max_rate=5).rates(True, (0, 0, 10, 10), 0, SIZE) == (-5, 5)


def test_a_lost_target_is_followed_for_a_second():
    steering, story = Steering(), [(0, False), (1, True), (1.9, False), (2, False), (3, True)]
    moves = [steering.rates(found, AT_THE_RIGHT_EDGE, time, SIZE) != STILL for time, found in story]
    assert moves == [False, True, True, False, True]


@pytest.mark.parametrize("setting", [{"field_of_view": 180}, {"gain": -1}, {"max_rate": math.nan}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Steering(**setting)
