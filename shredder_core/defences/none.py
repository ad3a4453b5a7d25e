"""No defence: the baseline that shows what the activation leaks."""

import torch
from torch import Tensor

from shredder_core.defences.interface import Arrays, Defence, Fit, Mechanism, Problem
from shredder_core.networks.cutting import Halves
from shredder_core.spec.settings import Settings


class Unchanged(Mechanism):
    random = False

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return activation


def fit(problem: Problem, settings: Settings) -> Fit:
    return Fit(problem.defended_by(Unchanged()))


def restore(network: Halves, arrays: Arrays) -> Defence:
    return Defence(network.edge, Unchanged(), network.cloud)
