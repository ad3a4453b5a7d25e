"""A defence and an attack to pass or register from Python, and a fixture that unregisters them."""

import pytest
import torch
from pydantic import Field
from torch.nn import functional as F

from shredder_core import Attack, Knob, Method, Settings
from shredder_core.plugin import FitResult, Mechanism, normal
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.methods import METHODS


@pytest.fixture(autouse=True, name="no_plugins_left_behind")
def no_plugins_left_behind_fixture():
    yield
    for registry in (METHODS, ATTACKS):
        for name in list(registry):
            registry.unregister(name)


class BlurSettings(Settings):
    scale: float = Field(1.0, ge=0)


class Blur(Mechanism):
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, activation, random):
        return activation + self.scale * normal(activation.shape, random)


def defence(mechanism=Blur, fitted=None, **declared):
    """A defence whose `build` makes `mechanism(scale)`, and whose `fit` makes `fitted(scale)` if that is given."""

    class Implementation:
        def build(self, site, settings):
            return site.defended_by(mechanism(settings.scale))

        def fit(self, problem, settings):
            return FitResult(problem.defended_by((fitted or mechanism)(settings.scale)))

    usual = {"name": "blur", "title": "Blur", "summary": "Adds noise.", "settings": BlurSettings}
    usual |= {"knob": Knob("scale", (0.1, 1), limit=10), "implementation": Implementation}
    return Method(**usual | declared)


def attack(train, **declared):
    implementation = type("Implementation", (), {"train": staticmethod(train)})
    usual = {"name": "probe", "title": "Probe", "summary": "Guesses.", "target": "private label"}
    return Attack(implementation=implementation, **usual | declared)


def least_squares(problem):
    def with_ones(sent):
        return F.pad(sent.flatten(1), (0, 1), value=1).double()

    targets = F.one_hot(problem.targets, problem.classes) if problem.classes else problem.targets
    known = with_ones(problem.sent)
    gram = known.T @ known + 0.1 * torch.eye(known.shape[1])
    weights = torch.linalg.solve(gram, known.T @ targets.flatten(1).double())
    return lambda sent: (with_ones(sent) @ weights).view(-1, *targets.shape[1:])
