"""Self-supervised Shredder: noise that makes inputs with the same public label look alike. It needs no private label.

From the self-supervised version of Mireshghallah et al.'s Shredder paper, equation 3. With a the activation, CE the
cross-entropy of the public label, and d the distance between a pair of inputs:

    sent = n₁ · a + n₂
    d²   = mean (n₁ · (aᵢ − aⱼ))² / Var(n₂)
    pull = mean of d², over pairs with the same public label
    push = mean of max(0, c − d²), over the other pairs
    loss = CE + λ · (pull + push) / 2

The literal recipe has the paper's own loss, in which n₂ cancels and the second sum has no lower limit:

    d²   = ‖n₁ · (aᵢ − aⱼ)‖²
    loss = CE + λ · (Σ d² over pairs with the same public label + Σ (c − d²) over the other pairs)
"""

import torch
from torch import Tensor

from shredder_core.defences.shredder.collection import blank_collection
from shredder_core.defences.shredder.learning import Step, learn_collection
from shredder_core.defences.shredder.settings import LAMBDA, SelfSupervisedSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.statistics import masked_mean


def build(site: Site, settings: SelfSupervisedSettings) -> Defence:
    """Make the defence with an empty collection."""
    return site.defended_by(blank_collection(site.cut.size, multiply=True))


def fit(problem: Problem, settings: SelfSupervisedSettings) -> FitResult:
    """Learn a collection of multiplicative and additive noise."""

    def privacy_term(step: Step) -> Tensor:
        # Each input is paired with the one before it in its batch, which is in random order.
        labels = problem.read(problem.train.public, step.rows).view(len(step.activation), -1)
        same_label = labels == labels.roll(1, 1)  # [members, batch]
        d_squared = _squared_pair_distances(step)  # [members, batch]
        if step.scale is None:  # the literal recipe
            return step.knob * torch.where(same_label, d_squared, settings.margin - d_squared).sum(1).mean()

        # Take the mean over elements, and divide by Var(n₂) = 2 · (scale · RMS)².
        d_squared = d_squared * step.scale.view(-1, 1) ** -2 / (2 * problem.cut.size * problem.rms**2)
        # Each kind of pair is averaged alone, so that λ means the same for two classes as for twenty.
        pull = masked_mean(d_squared, same_label)
        push = masked_mean((settings.margin - d_squared).relu(), ~same_label)
        return (pull + push) * (step.knob / 2)

    return learn_collection(problem, settings, LAMBDA, privacy_term, multiply=True)


def _squared_pair_distances(step: Step) -> Tensor:
    """‖n₁ · (aᵢ − aⱼ)‖² for each input and the one before it, averaged over the draws of n₁: [members, batch]."""
    assert step.multiplier is not None
    squared_differences = step.activation.roll(1, 1).sub_(step.activation).square_()  # [members, batch, d]
    squared_multiplier = (step.multiplier * step.multiplier).mean(1, keepdim=True)  # [members, 1, d]
    return torch.bmm(squared_multiplier, squared_differences.mT).squeeze(1)
