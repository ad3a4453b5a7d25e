"""Attribute inference by nearest neighbours: a query gets the private label of the queries most like it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.plugin import AttackProblem, Predictor

NEIGHBOURS = 10
MAX_KNOWN_VALUES = 2**25


def train(problem: AttackProblem) -> Predictor:
    """Remember the attacker's own queries, and return a function that lets their nearest ones vote.

    Shredder calls this once with the defence and once without, and grades both predictors on the test split.
    """
    assert problem.classes is not None  # The attack's target is the private label.

    # A wide activation would fill the memory, so it gets fewer known rows.
    count = max(NEIGHBOURS, MAX_KNOWN_VALUES // problem.sent[0].numel())
    known = problem.sent[:count].flatten(1)  # [known, values]
    votes = F.one_hot(problem.targets[:count], problem.classes).float()  # [known, classes]

    # Standardise each value, so that a defence gains nothing by shifting or shrinking what it sends.
    mean = known.mean(0)
    deviation = known.std(0)
    deviation = deviation + 0.1 * deviation.mean() + 1e-12

    def directions(sent: Tensor) -> Tensor:
        return F.normalize((sent.flatten(1) - mean) / deviation, dim=1)

    known_directions = directions(known)

    def predict(sent: Tensor) -> Tensor:
        similarity = directions(sent) @ known_directions.T  # [queries, known]
        nearest = torch.topk(similarity, min(NEIGHBOURS, len(known)), dim=1).indices  # [queries, neighbours]
        return votes[nearest].mean(1)  # [queries, classes]

    return predict
