"""The margin of error of an accuracy, against SciPy."""

import pytest
from scipy import stats

from shredder_core.ml.statistics import wilson_interval, wilson_margin

COUNTS = [(970, 1000), (0, 20), (20, 20), (3, 10)]


@pytest.mark.parametrize(("right", "count"), COUNTS)
def test_the_interval_is_wilsons(right, count):
    interval = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right / count, count) == pytest.approx((interval.low, interval.high), abs=1e-6)


def test_the_margin_reaches_the_further_end_of_the_interval():
    # Twenty right answers of twenty allow a true rate as low as 83.9%.
    assert wilson_margin(1, 20) == pytest.approx(0.161, abs=0.001)
