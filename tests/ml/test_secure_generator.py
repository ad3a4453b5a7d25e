"""The cryptographic noise that a deployed edge draws."""

import pytest
import torch
from scipy import stats

from shredder_core.ml.randomness import SecureGenerator, exponential, normal, uniform


@pytest.mark.parametrize(("draw", "distribution"), [(uniform, "uniform"), (normal, "norm"), (exponential, "expon")])
def test_draws_have_the_right_distribution_and_ignore_the_seed(draw, distribution):
    first = draw((20_000,), SecureGenerator().manual_seed(0))
    second = draw((20_000,), SecureGenerator().manual_seed(0))
    assert stats.kstest(first, distribution).pvalue > 1e-7
    assert not torch.equal(first, second)
