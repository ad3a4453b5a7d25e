"""The digest by which a network is recognised."""

import torch
from torch import nn

from shredder_core.ml.modules import module_digest
from shredder_core.networks.cutting import CutNetwork


class UntraceableScale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x if x.sum().isnan() else x * self.factor


def test_an_attribute_that_tracing_cannot_see_is_part_of_the_key():
    first = nn.Linear(2, 2)
    last = nn.Linear(2, 2)

    def key(factor):
        return module_digest(CutNetwork(nn.Sequential(first, UntraceableScale(factor), last), torch.ones(3, 2)).whole)

    assert key(1) != key(5)
    assert key(5) == key(5)
