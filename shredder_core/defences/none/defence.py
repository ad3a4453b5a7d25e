"""No defence: the baseline that shows what the activation leaks."""

from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Unchanged
from shredder_core.spec.settings import Settings


def build(site: Site, settings: Settings) -> Defence:
    """Make the defence that sends the activation as it is."""
    return site.defended_by(Unchanged())


def fit(problem: Problem, settings: Settings) -> FitResult:
    """There is nothing to learn."""
    return FitResult(build(problem, settings))
