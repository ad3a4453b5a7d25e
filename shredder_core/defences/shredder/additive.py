"""Shredder: additive noise, learned to be as large as the public answer allows.

From Mireshghallah et al., "Shredder: Learning Noise Distributions to Protect Inference Privacy" (ASPLOS 2020),
equation 4. With a the activation, n the noise and CE the cross-entropy of the public label:

    sent = a + n
    loss = CE − α · mean |n|

α decays as learning goes on. The literal recipe takes the paper's sum of |n| in place of the mean.
"""

from dataclasses import replace

from torch import Tensor

from shredder_core.defences.shredder.collection import blank_collection
from shredder_core.defences.shredder.learning import PrivacyTerm, Step, learn_collection
from shredder_core.defences.shredder.settings import ShredderSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site

# The paper's decay of 0.1 would undo noise that is trained through the sampler, whose scale follows α closely.
_ALPHA_DECAY_BY_RECIPE = {"sampled": 0.9, "literal": 0.1}


def build(site: Site, settings: ShredderSettings) -> Defence:
    """Make the defence with an empty collection."""
    return site.defended_by(blank_collection(site.cut.size, multiply=False))


def fit(problem: Problem, settings: ShredderSettings, extra_term: PrivacyTerm | None = None) -> FitResult:
    """Learn a collection of additive noise. `extra_term`, if there is one, is added to the loss."""
    alpha_decay = settings.alpha_decay or _ALPHA_DECAY_BY_RECIPE[settings.recipe]

    def privacy_term(step: Step) -> Tensor:
        alpha = settings.alpha * alpha_decay ** (step.number // settings.decay_steps)
        term = -alpha * _noise_magnitude(step, problem.rms)
        return term if extra_term is None else term + extra_term(step)

    result = learn_collection(problem, settings, privacy_term)
    return replace(result, resolved=result.resolved | {"alpha_decay": alpha_decay})


def _noise_magnitude(step: Step, rms: float) -> Tensor:
    """The size of the noise, averaged over the members."""
    if step.scale is None:  # the literal recipe: Σ|n|, in the activation's own units
        return (step.additive.abs().sum(-1) * rms).mean()
    # A Laplace distribution's mean distance from its location is its scale, whatever the order of the samples.
    return step.scale.mean()
