"""The Attack interface: what a plug-in attack is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from shredder_core.ml.defence import Defence
from shredder_core.spec.scenario import Scenario

Predictor = Callable[[Tensor], Tensor]
"""Maps a batch of what is sent to guesses: class scores of [n, classes], or rows shaped like the targets'."""


@dataclass(frozen=True)
class AttackProblem:
    """What an attacker knows: the defence, and its own labelled data, which is the scenario's attack split.

    The tensors have one row for each input. They are on the CPU, and large ones are mapped from disk.
    """

    sent: Tensor
    """What the defence sends for each input, drawn once."""
    targets: Tensor
    """What to predict. For the private label, class numbers. For a picture, [channels, height, width] in [0, 1].
    For a text, [words] with 1 for each common word that it holds."""
    classes: int | None
    """The number of private classes, if the target is the private label."""
    inputs: Tensor
    """As they are stored: a picture's bytes are from 0 to 255, where the edge takes values from 0 to 1."""
    defence: Defence
    """For drawing more traffic, or for using what the mechanism stores. It is on `device`, and must not be changed."""
    scenario: Scenario
    device: torch.device
    random: torch.Generator
    """A seeded generator for the attack's own draws."""


class AttackImplementation(Protocol):
    """The function behind an `Attack`. A module can provide it, and so can an object.

    Example:
        class NearestNeighbour:
            def train(self, problem):
                known, labels = problem.sent.flatten(1), F.one_hot(problem.targets, problem.classes).float()
                return lambda sent: labels[torch.cdist(sent.flatten(1), known).argmin(1)]
    """

    def train(self, problem: AttackProblem) -> Predictor:
        """Learn from the attack split. It is called once with the defence, and once without.

        Args:
            problem: The attacker's data and knowledge. It holds nothing of the test split.

        Returns:
            A function that is called with batches of test queries, on the CPU and without gradients.
        """
