"""No defence: the baseline that shows what the activation leaks."""

from shredder_core.ml.defence import Defence, FitResult, Problem, Site, Unchanged
from shredder_core.spec.settings import Settings
from shredder_core.system.arrays import Arrays


def fit(problem: Problem, settings: Settings) -> FitResult:
    return FitResult(problem.defended_by(Unchanged()))


def restore(site: Site, settings: Settings, arrays: Arrays) -> Defence:
    return site.defended_by(Unchanged())
