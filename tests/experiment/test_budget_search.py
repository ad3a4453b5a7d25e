"""The search for the strongest value of a knob within a budget, on made-up losses."""

import pytest

from shredder_core.experiment import budget
from shredder_core.spec.learning_record import Trial
from shredder_core.spec.methods import Knob

KNOB = Knob("k", (0, 0.1, 1, 10), limit=100)
MARGIN = 0.002
MAX_TRIALS = 6


def search(loss_at):
    """Search within 2 points. Each attempt's outcome is its own value."""

    def try_value(value):
        loss = loss_at(value)
        return budget.Attempt(Trial(value=value, loss=loss, margin=MARGIN, fits=loss + MARGIN <= 0.02), value)

    return budget.search(KNOB, 2, MAX_TRIALS, try_value)


@pytest.mark.parametrize("strongest", [0.1, 0.7, 3, 20])
def test_the_search_comes_close_to_the_strongest_value_that_fits(strongest):
    chosen = search(lambda value: 0.018 * (value / strongest) ** 1.3)
    assert chosen.trial.fits
    assert chosen.outcome >= 0.8 * strongest
    assert chosen.outcome <= strongest


def test_if_nothing_fits_every_trial_is_used_and_the_least_loss_is_chosen():
    tried = []

    def loss_at(value):
        tried.append(value)
        return 0.05 + value

    chosen = search(loss_at)
    assert not chosen.trial.fits
    assert chosen.trial.value == 0
    assert len(tried) == MAX_TRIALS


def test_if_everything_fits_the_search_stops_at_the_limit():
    assert search(lambda value: 0).trial.value == KNOB.limit
