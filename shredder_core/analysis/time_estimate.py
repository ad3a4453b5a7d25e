"""Rough times for work that has not started. The constants were fitted to runs on two cores of a server."""

import math
from typing import NamedTuple

from shredder_core.analysis.job_size import slots_needed
from shredder_core.spec.audit_plan import FIRST_PASS_WORK, plan_classifier, plan_decoder, why_no_second_pass
from shredder_core.spec.device_plan import plan_device, whole_operations
from shredder_core.spec.effort import Effort
from shredder_core.spec.extra_attacks import likelihood_steps
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.schedule import STEERING_QUERIES_PER_ROW, budget_draws, budget_rows, budget_tries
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
# One round of training the small decoders, on an activation that is a vector and on one that is spatial.
_VECTOR_DECODER_OPERATIONS = 1.5e11
_SPATIAL_DECODER_OPERATIONS = 5e11
# The private label's attackers together take this many times as long as a decoder.
_ATTACKERS_PER_DECODER = 1.5
FIRST_ROUND_FACTOR = 2.5
"""The first round of the first pass takes this many times as long as its second."""
# The second pass has larger layers than all else, and so does this many times as many operations in a second.
_RESIDUAL_SPEED = 1.3
# A device that can afford this share of the network seldom needs a network of its own to be trained.
_NO_TRAINING_SHARE = 0.9
# Training the smallest network on one example takes about as long as this many operations.
_EXAMPLE_OPERATIONS = 2e6
# The MI estimate compares every pair of up to this many rows, on up to this many features.
_MI_MAX_ROWS = 1e4
_MI_MAX_FEATURES = 2048
# A defence that spends a budget itself is measured in full about this many times.
_CALIBRATION_CHECKS = 4


def seconds_for(operations: float, scenario: Scenario | None = None) -> float:
    """Estimate the time for so many operations, on the threads that a job on this scenario gets."""
    threads = cores.thread_count(slots_needed(scenario))
    return operations / (_OPERATIONS_PER_SECOND * threads**_THREAD_EXPONENT)


class AuditTimes(NamedTuple):
    """The estimated seconds of each part of an audit. Those for a private label are for one label."""

    accuracy: float
    information: float
    label_round: float
    """The second round of the first pass."""
    decoder_round: float
    residual_label: float
    """The most that one residual attacker may take. It is 0 if the audit has no second pass."""
    residual_decoder: float


def audit_times(scenario: Scenario, cut: Cut, effort: Effort, *, sends_input: bool = False) -> AuditTimes:
    """Estimate the parts of an audit at one cut. `sends_input` if the defence leaves the whole network to the cloud."""
    test_rows = scenario.sizes["test"]
    answers = 3 * _query_operations(cut, sends_input) * test_rows
    attack_traffic = 4 * _NOISE_OPERATIONS * cut.size * scenario.sizes["attack"]
    mi_estimate = 2 * min(test_rows, _MI_MAX_ROWS) ** 2 * (1e3 + min(cut.size, _MI_MAX_FEATURES))
    decoder = _VECTOR_DECODER_OPERATIONS if math.prod(cut.shape[1:]) == 1 else _SPATIAL_DECODER_OPERATIONS
    decoder *= FIRST_PASS_WORK[effort]
    residual_label = residual_decoder = 0.0
    if not why_no_second_pass(scenario, effort):
        residual_label = plan_classifier(scenario, cut, effort).operations / _RESIDUAL_SPEED
        residual_decoder = plan_decoder(scenario, cut, effort).operations / _RESIDUAL_SPEED
    parts = (
        answers + attack_traffic,
        mi_estimate,
        _ATTACKERS_PER_DECODER * decoder,
        decoder,
        residual_label,
        residual_decoder,
    )
    return AuditTimes(*(seconds_for(operations, scenario) for operations in parts))


def device_only_seconds(scenario: Scenario, cost: int, effort: Effort) -> float:
    """Estimate the search for the best network that costs the device so many operations."""
    whole = whole_operations(scenario)
    if cost >= whole:
        return 0
    operations = float(cost * (scenario.sizes["holdout"] + scenario.sizes["test"]))
    if effort == "thorough" or cost < _NO_TRAINING_SHARE * whole:
        plan = plan_device(scenario, effort)
        operations += min(plan.operations, plan.epochs * scenario.sizes["train"] * (_EXAMPLE_OPERATIONS + 3 * cost))
    return seconds_for(operations, scenario)


def audit_seconds(request: Request, scenario: Scenario, effort: Effort, *, first: bool) -> float:
    """Estimate the audit of a request's defence. The `first` at a cut and effort also attacks the clean activation."""
    sends_input = request.method_info.defends and not METHODS.find(request.method).uses_cut
    times = audit_times(scenario, scenario.cut(request.cut), effort, sends_input=sends_input)
    labels = 1 + len(scenario.other_private) if scenario.private else 0
    second_rounds = labels * times.label_round + times.decoder_round
    second_pass = labels * times.residual_label + times.residual_decoder
    from_scratch = (1 + FIRST_ROUND_FACTOR) * second_rounds + second_pass
    seconds = times.accuracy + times.information
    if first:
        seconds += times.information + from_scratch
    trains_layers = False
    if request.method_info.defends:
        trains_layers = METHODS.find(request.method).settings.model_validate(request.settings).trains_layers
        seconds += from_scratch if trains_layers else second_rounds + second_pass
    if first or trains_layers:  # Layers of its own give a defence another cost on the device.
        seconds += device_only_seconds(scenario, scenario.cut(request.cut).edge_operations, effort)
    return seconds


def learning_seconds(request: Request, scenario: Scenario) -> float:
    """Estimate the learning of a request's defence, with all of a budget's trials."""
    cut = scenario.cut(request.cut)
    method = METHODS.find(request.method)
    settings = method.settings.model_validate(request.settings)
    effort = request.effort or "standard"
    edge_is_frozen = method.uses_cut and not method.retrains
    operations = settings.operations_at(cut, scenario.sizes["train"], effort, frozen=edge_is_frozen)
    if request.budget is None:
        operations += 2 * _query_operations(cut, not method.uses_cut) * scenario.sizes["holdout"]  # the history
    else:
        operations = _budgeted_operations(operations, scenario, cut, method, settings, effort)
    return seconds_for(operations, scenario)


def run_seconds(request: Request, scenario: Scenario, *, first: bool) -> float:
    """Estimate a run's time. The `first` run at a cut must also compute its activations and its undefended audit."""
    seconds = _START_UP_SECONDS + learning_seconds(request, scenario)
    if first:
        seconds += seconds_for(scenario.cut(request.cut).edge_operations * sum(scenario.sizes.values()), scenario)
    return seconds + audit_seconds(request, scenario, request.audit_effort or "standard", first=first)


def _query_operations(cut: Cut, sends_input: bool) -> int:
    """Estimate the work of defending one activation, or one input, and answering it."""
    return cut.cloud_operations + (cut.edge_operations if sends_input else 0) + _NOISE_OPERATIONS * cut.size


def _budgeted_operations(
    training: float, scenario: Scenario, cut: Cut, method: Method, settings: Settings, effort: Effort
) -> float:
    """Estimate the work of meeting a budget, given that of one training."""
    rows = budget_rows(scenario, scenario.sizes["holdout"], scenario.sizes["attack"])
    check = _query_operations(cut, not method.uses_cut) * rows * budget_draws(cut, rows, effort)
    if settings.spends_budget():
        return (1 + STEERING_QUERIES_PER_ROW) * training + _CALIBRATION_CHECKS * check
    tries = budget_tries(cut, method, settings)
    trainings = 1 if method.knob and method.knob.after_training else tries
    return trainings * training + tries * check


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
