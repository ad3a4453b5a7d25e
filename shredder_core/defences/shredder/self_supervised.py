"""Self-supervised Shredder: noise that makes inputs with one public label look alike, with no private label.

sent = n₁·a + n₂    loss = CE + λ · (d² for pairs with the same label, max(0, c − d²) for the others)
"""

import torch
from torch import Tensor

from shredder_core.defences.shredder.collection import blank_collection
from shredder_core.defences.shredder.learning import Step, learn
from shredder_core.defences.shredder.settings import SelfSupervisedSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.statistics import mean_where


def fit(problem: Problem, settings: SelfSupervisedSettings) -> FitResult:
    def privacy(step: Step) -> Tensor:
        assert step.multiplier is not None
        # Each input is paired with its neighbour in the batch, which was dealt at random.
        gap = step.activation.roll(1, 1).sub_(step.activation).square_()
        public = problem.read(problem.train.public, step.rows).view(len(gap), -1)
        same = public == public.roll(1, 1)  # [members, batch]
        weights = (step.multiplier * step.multiplier).mean(1, keepdim=True)
        distance = torch.bmm(weights, gap.mT).squeeze(1)
        if step.scale is None:  # as printed: n₂ cancels, and the term has no lower limit
            return settings.lambda_ * torch.where(same, distance, settings.margin - distance).sum(1).mean()
        distance = distance * step.scale.view(-1, 1) ** -2 / (2 * problem.cut.size * problem.rms**2)  # over Var(n₂)
        # Each kind of pair is averaged alone, so that λ means the same for two classes as for twenty.
        pull = mean_where(same, distance)
        push = mean_where(~same, (settings.margin - distance).relu())
        return (pull + push) * (settings.lambda_ / 2)

    return learn(problem, settings, privacy, multiply=True)


def build(site: Site, settings: SelfSupervisedSettings) -> Defence:
    return site.defended_by(blank_collection(site.cut.size, multiply=True))
