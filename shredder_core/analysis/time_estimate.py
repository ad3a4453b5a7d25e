"""Rough times for work that has not started. The constants were fitted to runs on two cores of a server."""

import math

from shredder_core.analysis.job_size import slots_needed
from shredder_core.spec.effort import Effort
from shredder_core.spec.extra_attacks import likelihood_steps
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.schedule import budget_tries
from shredder_core.spec.settings import Settings
from shredder_core.system import cores

LONG_WAIT_SECONDS = 30
"""The seconds beyond which a command says how long it expects to take."""

_OPERATIONS_PER_SECOND = 4.5e10
# Speed grows as the number of threads to this power, since each further thread helps less.
_THREAD_EXPONENT = 0.6
_START_UP_SECONDS = 1
# Drawing and applying noise, for each value of the activation.
_NOISE_OPERATIONS = 1000
# Training a decoder, on an activation that is a vector and on one that is spatial.
_VECTOR_DECODER_OPERATIONS = 1.5e11
_SPATIAL_DECODER_OPERATIONS = 5e11
# The private label's attackers together take this many times as long as a decoder.
_ATTACKERS_PER_DECODER = 1.5
# Attackers take this many times as long if they cannot start from the undefended ones.
_FROM_SCRATCH_FACTOR = 3
# The MI estimate compares every pair of up to this many rows, on up to this many features.
_MI_MAX_ROWS = 1e4
_MI_MAX_FEATURES = 2048
# Roughly how an audit's work grows with its effort.
_AUDIT_WORK: dict[Effort, float] = {"quick": 1, "standard": 4, "thorough": 32}


def seconds_for(operations: float, scenario: Scenario | None = None) -> float:
    """Estimate the time for so many operations, on the threads that a job on this scenario gets."""
    threads = cores.thread_count(slots_needed(scenario))
    return operations / (_OPERATIONS_PER_SECOND * threads**_THREAD_EXPONENT)


def run_seconds(request: Request, scenario: Scenario, *, first: bool) -> float:
    """Estimate a run's time. The `first` run at a cut must also compute its activations and its undefended audit."""
    cut = scenario.cut(request.cut)
    method = METHODS.find(request.method)
    settings = method.settings.model_validate(request.settings)
    tries = 1 if request.budget is None else budget_tries(cut, method)

    learning = _learning_operations(scenario, cut, method, settings, tries, request.effort or "standard")
    audit = _audit_operations(scenario, cut, method, settings)
    preparation = 0.0
    if first:
        preparation = 2 * audit + cut.edge_operations * sum(scenario.sizes.values())
    return _START_UP_SECONDS + seconds_for(learning + audit + preparation, scenario)


def _query_operations(cut: Cut) -> int:
    """Estimate the work of defending one activation and answering it."""
    return cut.cloud_operations + _NOISE_OPERATIONS * cut.size


def _learning_operations(
    scenario: Scenario, cut: Cut, method: Method, settings: Settings, tries: int, effort: Effort
) -> float:
    """Estimate the work of learning the defence at `tries` values of its knob, and of checking each value."""
    trainings = 1 if method.knob and method.knob.after_training else tries
    edge_is_frozen = method.uses_cut and not method.retrains
    training = settings.learning_operations(cut, scenario.sizes["train"], frozen=edge_is_frozen)
    holdout_checks = tries * 2.0 * _query_operations(cut) * scenario.sizes["holdout"]
    return trainings * settings.learning_work(effort) * training + holdout_checks


def _audit_operations(scenario: Scenario, cut: Cut, method: Method, settings: Settings) -> float:
    """Estimate the work of training the attackers and measuring the defence."""
    sends_vector = method.uses_cut and math.prod(cut.shape[1:]) == 1
    decoder = _VECTOR_DECODER_OPERATIONS if sends_vector else _SPATIAL_DECODER_OPERATIONS
    if settings.trains_layers:
        decoder *= _FROM_SCRATCH_FACTOR
    attackers = 0.0
    if scenario.kind != "values":
        attackers += decoder
    if scenario.private:
        attackers += _ATTACKERS_PER_DECODER * decoder

    test_rows = scenario.sizes["test"]
    answers = 3 * _query_operations(cut) * test_rows
    attack_traffic = 4 * _NOISE_OPERATIONS * cut.size * scenario.sizes["attack"]
    mi_estimate = 2 * min(test_rows, _MI_MAX_ROWS) ** 2 * (1e3 + min(cut.size, _MI_MAX_FEATURES))
    return attackers + answers + attack_traffic + mi_estimate


def audit_again_seconds(report: Report, effort: Effort) -> float:
    """Estimate a finished run's audit at another effort, from the time that its present one took."""
    return (report.seconds.audit or 0) * _AUDIT_WORK[effort] / _AUDIT_WORK[report.effort or "quick"]


def repeats_seconds(report: Report) -> float:
    """Estimate the attack by repeated queries, which is three more audits with more draws than the run's."""
    return 4 * (report.seconds.audit or 0)


def likelihood_seconds(report: Report, samples: int, effort: Effort | None = None) -> float:
    """Estimate likelihood maximisation on so many samples, by default at the effort of the run's audit."""
    steps = 2 * likelihood_steps(report, effort or report.effort)  # one fitting with the defence, and one without
    step_overhead = 1e8
    image_prior = 3e7
    edge_forward_and_back = 3 * (report.cost.clean_edge_operations or 0)
    return seconds_for(steps * (step_overhead + samples * (image_prior + edge_forward_and_back)))


def queue_seconds(requests: list[Request], scenario: Scenario, visited: set[str]) -> float:
    """Estimate the time until all of the requests are done. `visited` names the cuts that have a finished run."""
    prepared_cuts = set(visited)
    times = []
    for request in requests:
        times.append(run_seconds(request, scenario, first=request.cut not in prepared_cuts))
        prepared_cuts.add(request.cut)
    jobs_at_once = cores.slot_count() // slots_needed(scenario)
    return max([sum(times) / jobs_at_once, *times])


def describe_duration(seconds: float) -> str:
    """Write a rough duration, such as `about 20 seconds`."""
    if seconds < 55:
        return f"about {max(5, 5 * round(seconds / 5))} seconds"
    if seconds < 90:
        return "about a minute"
    if seconds < 90 * 60:
        return f"about {round(seconds / 60)} minutes"
    return f"about {seconds / 3600:.1f} hours"
