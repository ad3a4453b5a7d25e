"""Shredder (Mireshghallah et al., ASPLOS 2020): additive noise, as large as the answer allows.

sent = a + n        loss = CE − α · mean |n|
"""

from dataclasses import replace

from torch import Tensor

from shredder_core.defences.shredder.collection import blank_collection
from shredder_core.defences.shredder.learning import PrivacyTerm, Step, learn
from shredder_core.defences.shredder.settings import ShredderSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site

# The paper's decay undoes noise that is trained through the sampler, whose scale follows α closely.
DECAY = {"sampled": 0.9, "literal": 0.1}


def fit(problem: Problem, settings: ShredderSettings, also: PrivacyTerm | None = None) -> FitResult:
    decay = settings.alpha_decay or DECAY[settings.recipe]

    def privacy(step: Step) -> Tensor:
        alpha = settings.alpha * decay ** (step.number // settings.decay_steps)
        # A Laplace's mean distance from its location is its scale, whatever the order. As printed, the
        # term is a sum, in the activation's own units.
        magnitude = (step.additive.abs().sum(-1) * problem.rms if step.scale is None else step.scale).mean()
        return -alpha * magnitude + (also(step) if also else 0)

    result = learn(problem, settings, privacy)
    return replace(result, resolved=result.resolved | {"alpha_decay": decay})


def build(site: Site, settings: ShredderSettings) -> Defence:
    return site.defended_by(blank_collection(site.cut.size, multiply=False))
