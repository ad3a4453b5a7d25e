"""Steering and calibrating to a budget, where a "defence" is a number and its charge is a known function of it."""

import numpy as np
import pytest

from shredder_core.defences.shared.steering import Steering, calibrate
from shredder_core.spec.schedule import Schedule

SCHEDULE = Schedule(members=1, batch_size=64, epochs=10, steps_per_epoch=100)


class KnownAllowance:
    def __init__(self, spent):
        self.spent = spent
        self._random = np.random.default_rng(0)

    def estimate_spent(self, defence, queries):
        return self.spent(defence) + self._random.normal(0, 0.15)


def steer(spent):
    steering = Steering(KnownAllowance(spent), SCHEDULE, start=1, low=0.01, high=50)
    for step in range(1, SCHEDULE.steps + 1):
        if steering.is_due(step):
            steering.update(steering.value)
    return steering.value


@pytest.mark.parametrize("right_value", [0.05, 1, 15])
def test_steering_finds_the_value_that_spends_the_allowance(right_value):
    assert steer(lambda value: value / right_value) == pytest.approx(right_value, rel=0.15)


def test_steering_keeps_within_its_limits():
    assert steer(lambda value: 0) == 50
    assert steer(lambda value: 9) == 0.01


@pytest.mark.parametrize("power", [0.7, 2, 5])
@pytest.mark.parametrize("right_strength", [0.3, 0.95, 1.6])
def test_calibration_spends_nearly_all_of_the_allowance_and_no_more(power, right_strength):
    def spent(strength):
        return 0.2 + 0.8 * (strength / right_strength) ** power

    strength = calibrate(KnownAllowance(spent), lambda strength: strength)
    assert 0.97 <= spent(strength) <= 1


def test_if_every_strength_fits_calibration_stops_at_its_limit():
    assert calibrate(KnownAllowance(lambda strength: -0.5), lambda strength: strength, high=3) == 3


def test_if_no_strength_fits_calibration_gives_the_one_that_is_charged_least():
    assert calibrate(KnownAllowance(lambda strength: 1.1 + strength), lambda strength: strength, low=0.1) == 0.1
