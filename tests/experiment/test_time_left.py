"""The progress bar and the time left, against a clock that the test sets."""

import pytest

from shredder_core.experiment.progress import Progress
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request


@pytest.fixture
def report():
    return Report.pending(make_request(find_scenario("lenet-mnist")))


def progress_at(times, report):
    return Progress(report, {"first": 100, "second": 100, "third": 100}, lambda report: None, iter(times).__next__)


def test_the_time_left_follows_a_machine_that_is_half_as_fast_as_expected(report):
    progress_at([0, 200], report).update("second", "Working")
    assert report.progress == pytest.approx(1 / 3)
    assert report.seconds_left == pytest.approx(400, rel=0.01)


def test_an_attacker_that_stops_early_does_not_make_the_rest_seem_fast(report):
    progress = progress_at([0, 20, 21], report)
    progress.update("first", "Working", 0.2)
    progress.ignore_next_speed()
    progress.update("third", "Working")
    assert report.seconds_left == pytest.approx(100)
