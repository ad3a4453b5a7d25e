"""All that the PyTorch code of a plug-in defence or attack needs. Importing this imports torch.

The declarations (`Method`, `Knob`, `Settings` and `Attack`) are in `shredder_core` itself, which does not.
"""

from shredder_core.ml.attack import AttackImplementation, AttackProblem, Predictor
from shredder_core.ml.defence import Allowance, Defence, DefenceImplementation, Diverged, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism, Mechanism, Unchanged, Undo
from shredder_core.ml.randomness import exponential, normal, seeded_generator, uniform

__all__ = [
    "Allowance",
    "AttackImplementation",
    "AttackProblem",
    "Defence",
    "DefenceImplementation",
    "Diverged",
    "FitResult",
    "LearnedMechanism",
    "Mechanism",
    "Predictor",
    "Problem",
    "Site",
    "Unchanged",
    "Undo",
    "exponential",
    "normal",
    "seeded_generator",
    "uniform",
]
