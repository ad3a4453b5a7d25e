"""The margin of error of an accuracy, against SciPy."""

import pytest
from scipy import stats

from shredder_core.ml.statistics import wilson_margin


def test_the_margin_is_half_of_wilsons_interval():
    interval = stats.binomtest(970, 1000).proportion_ci(method="wilson")
    assert wilson_margin(0.97, 1000) == pytest.approx((interval.high - interval.low) / 2)
