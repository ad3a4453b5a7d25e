"""No defence: the baseline that shows what the activation leaks."""

import torch
from torch import Tensor

from shredder_core.ml.defence import Arrays, Defence, Fit, Mechanism, Problem, Site
from shredder_core.spec.settings import Settings


class Unchanged(Mechanism):
    random = False

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return activation


def fit(problem: Problem, settings: Settings) -> Fit:
    return Fit(problem.defended_by(Unchanged()))


def restore(site: Site, settings: Settings, arrays: Arrays) -> Defence:
    return site.defended_by(Unchanged())
