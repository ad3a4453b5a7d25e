"""The root mean square, to which defences scale their noise."""

import pytest
import torch

from shredder_core.ml.statistics import root_mean_square


@pytest.mark.parametrize("scale", [1, 1e30])
def test_the_root_mean_square_does_not_overflow(scale):
    assert root_mean_square(scale * torch.tensor([[1.0, -7.0], [5.0, 5.0]])) == pytest.approx(5 * scale)
