"""Shredder with private labels: additive noise that also fools a frozen classifier of the private label.

From Mireshghallah et al., "Shredder: Learning Noise Distributions to Protect Inference Privacy" (ASPLOS 2020),
equation 5. With a the activation, n the noise and CE cross-entropy:

    sent = a + n
    loss = CE(public) − γ · CE(private) − α · mean |n|

This is the loss of `additive.py` with the γ term added.
"""

import math
from dataclasses import replace

from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.shared.proxy import count_private_classes, private_labels, train_frozen_proxy
from shredder_core.defences.shredder import additive
from shredder_core.defences.shredder.learning import Step, learn_collection
from shredder_core.defences.shredder.settings import GAMMA, PrivateSettings
from shredder_core.ml.defence import FitResult, Problem
from shredder_core.spec.scenario import UNLABELLED

build = additive.build


def fit(problem: Problem, settings: PrivateSettings) -> FitResult:
    """Train a proxy attacker on clean activations, then learn additive noise against it."""
    proxy = train_frozen_proxy(problem)
    # Past chance there is nothing more to hide, and the paper's uncapped term grows without limit.
    max_loss = math.inf if settings.recipe == "literal" else math.log(count_private_classes(problem))
    reward = additive.NoiseReward(problem, settings)

    def privacy_term(step: Step) -> Tensor:
        labels = problem.read(private_labels(problem), step.rows)
        row_losses = F.cross_entropy(proxy(step.sent), labels, ignore_index=UNLABELLED, reduction="none")
        private_loss = row_losses.clamp(max=max_loss).mean()
        return -step.knob * private_loss - settings.alpha * reward(step)

    result = learn_collection(problem, settings, GAMMA, privacy_term)
    return replace(result, resolved=result.resolved | reward.resolved)
