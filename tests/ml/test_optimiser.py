"""The hand-written optimiser, against torch's own."""

import math

import pytest
import torch
from torch import nn

from shredder_core.ml.optimiser import CosineAdam

STEPS = 10


def new_parameter():
    return nn.Parameter(torch.arange(6.0).view(2, 3))


def loss_of(parameter):
    # The gradient comes back transposed in memory, which the fused kernel would misread.
    return parameter.T.contiguous().sin().sum()


def train_with_torch(make_schedule):
    parameter = new_parameter()
    optimiser = torch.optim.AdamW([parameter], 0.1, weight_decay=0.2)
    schedule = make_schedule(optimiser)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss_of(parameter).backward()
        optimiser.step()
        schedule.step()
    return parameter


def cosine(optimiser):
    return torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)


def cosine_after_three_warm_up_steps(optimiser):
    return torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / 4) * (1 + math.cos(math.pi * step / STEPS)) / 2
    )


@pytest.mark.parametrize(("warm_up", "make_schedule"), [(0, cosine), (0.3, cosine_after_three_warm_up_steps)])
def test_it_takes_the_steps_of_torchs_adamw(warm_up, make_schedule):
    parameter = new_parameter()
    optimiser = CosineAdam([parameter], 0.1, STEPS, warm_up=warm_up, weight_decay=0.2)
    for _ in range(STEPS):
        optimiser.minimise(loss_of(parameter))
    assert torch.allclose(parameter, train_with_torch(make_schedule), atol=1e-6)


def test_other_tensors_in_the_loss_get_no_gradient():
    trained = new_parameter()
    other = new_parameter()
    CosineAdam([trained], 0.1, STEPS).minimise((trained * other).sum())
    assert other.grad is None
