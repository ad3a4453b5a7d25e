"""Shredder: additive noise, learned to be as large as the public answer allows.

From Mireshghallah et al., "Shredder: Learning Noise Distributions to Protect Inference Privacy" (ASPLOS 2020),
equation 4. With a the activation, n the noise and CE the cross-entropy of the public label:

    sent = a + n
    loss = CE − α · mean |n|

α decays as learning goes on. The literal recipe takes the paper's sum of |n| in place of the mean.

CE grows only in proportion to large noise, so beyond some α that loss has no minimum and the noise runs away. The
default recipe therefore multiplies α by the headroom, which is close to 1 at any useful accuracy:

    headroom = 1 − (CE − CE with no noise) / (CE of a blind guess)
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from shredder_core.defences.shredder.collection import blank_collection
from shredder_core.defences.shredder.learning import Step, learn_collection
from shredder_core.defences.shredder.settings import ALPHA, ShredderSettings
from shredder_core.ml.batches import map_all
from shredder_core.ml.defence import Defence, FitResult, Problem, Site

# The paper's decay of 0.1 would undo noise that is trained through the sampler, whose scale follows α closely.
_ALPHA_DECAY_BY_RECIPE = {"sampled": 0.9, "literal": 0.1}
_CLEAN_ROWS = 128


def build(site: Site, settings: ShredderSettings) -> Defence:
    """Make the defence with an empty collection."""
    return site.defended_by(blank_collection(site.cut.size, multiply=False))


def fit(problem: Problem, settings: ShredderSettings) -> FitResult:
    """Learn a collection of additive noise."""
    reward = NoiseReward(problem, settings)
    result = learn_collection(problem, settings, ALPHA, lambda step: -step.knob * reward(step))
    return replace(result, resolved=result.resolved | reward.resolved)


class NoiseReward:
    """What α multiplies in the loss: the size of the noise, times the decay so far and the headroom."""

    def __init__(self, problem: Problem, settings: ShredderSettings) -> None:
        self._rms = problem.rms
        self._decay = settings.alpha_decay or _ALPHA_DECAY_BY_RECIPE[settings.recipe]
        self._decay_steps = settings.decay_steps
        self._guess_cross_entropy = problem.scoring.chance_loss()
        rows = np.arange(min(len(problem.train), _CLEAN_ROWS))
        scores = map_all(problem.network.cloud, problem.train.activations[: len(rows)], problem.device)
        self._clean_cross_entropy = float(problem.cross_entropy(scores.to(problem.device), rows))
        self.resolved = {"alpha_decay": self._decay}

    def __call__(self, step: Step) -> Tensor:
        decay = self._decay ** (step.number // self._decay_steps)
        if step.scale is None:  # the literal recipe: Σ|n|, in the activation's own units
            return decay * (step.additive.abs().sum(-1) * self._rms).mean()
        headroom = 1 - (step.cross_entropy.detach() - self._clean_cross_entropy) / self._guess_cross_entropy
        # A Laplace distribution's mean distance from its location is its scale, whatever the order of the samples.
        return decay * headroom.clamp(-1, 1) * step.scale.mean()
