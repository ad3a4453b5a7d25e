"""No defence: the baseline that shows what the activation leaks."""

from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Unchanged
from shredder_core.spec.settings import Settings


def fit(problem: Problem, settings: Settings) -> FitResult:
    return FitResult(problem.defended_by(Unchanged()))


def build(site: Site, settings: Settings) -> Defence:
    return site.defended_by(Unchanged())
