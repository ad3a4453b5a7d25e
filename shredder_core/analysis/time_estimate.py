"""Rough times for work that has not started. The constants were fitted to runs on two cores of a server."""

import math

from shredder_core.analysis.job_size import slots_needed
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.schedule import budget_tries
from shredder_core.system import cores

_OPERATIONS_PER_SECOND = 4.5e10
LONG = 30
"""Seconds beyond which a command says how long it expects to take."""


def seconds_for(operations: float, scenario: Scenario | None = None) -> float:
    # More threads help less and less.
    return operations / (_OPERATIONS_PER_SECOND * cores.thread_count(slots_needed(scenario)) ** 0.6)


def run_seconds(request: Request, scenario: Scenario, *, first: bool) -> float:
    """`first` is for a cut that has no run yet, whose activations and undefended audit are still to come."""
    cut, method, sizes = scenario.cut(request.cut), METHODS.find(request.method), scenario.sizes
    settings = method.settings.model_validate(request.settings)
    each = cut.cloud_operations + 1000 * cut.size
    tries = 1 if request.budget is None else budget_tries(cut, method)
    trainings = 1 if method.knob and method.knob.after_training else tries
    training = settings.learning_operations(cut, sizes["train"], frozen=method.uses_cut and not method.retrains)
    learning = trainings * training + tries * 2.0 * each * sizes["holdout"]
    networks = 1.5e11 if math.prod(cut.shape[1:]) == 1 and method.uses_cut else 5e11
    networks *= 3 if settings.trains_layers else 1  # these train from scratch
    networks *= (scenario.kind != "values") + (1.5 if scenario.private else 0)
    audit = (
        networks
        + 3 * each * sizes["test"]
        + 4e3 * cut.size * sizes["attack"]
        + 2 * min(sizes["test"], 1e4) ** 2 * (1e3 + min(cut.size, 2048))
    )
    cold = 2 * audit + cut.edge_operations * sum(sizes.values()) if first else 0
    return 1 + seconds_for(learning + audit + cold, scenario)


def repeats_seconds(report: Report) -> float:
    """Three more audits, each of more draws than the run's."""
    return 4 * (report.seconds.audit or 0)


def likelihood_seconds(report: Report, samples: int) -> float:
    """Two fittings of some 400 steps, each through the edge and back."""
    return seconds_for(800 * (1e8 + samples * (3e7 + 3 * (report.cost.clean_edge_operations or 0))))


def queue_seconds(requests: list[Request], scenario: Scenario, visited: set[str]) -> float:
    """For all of `requests`, given the cuts that have been `visited` by a finished run."""
    seen, times = set(visited), []
    for request in requests:
        times.append(run_seconds(request, scenario, first=request.cut not in seen))
        seen.add(request.cut)
    return max([sum(times) / (cores.slot_count() // slots_needed(scenario)), *times])


def describe_duration(seconds: float) -> str:
    if seconds < 55:
        return f"about {max(5, 5 * round(seconds / 5))} seconds"
    if seconds < 90:
        return "about a minute"
    return f"about {round(seconds / 60)} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
