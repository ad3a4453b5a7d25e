"""The limits on the time and the memory of a guest's run, which keep a shared dashboard usable for the others."""

import math
from collections.abc import Sequence

from shredder_core.analysis.time_estimate import describe_duration, likelihood_seconds, run_seconds
from shredder_core.errors import ShredderError
from shredder_core.language_models.request import MemorisationRequest, make_requests
from shredder_core.runs.memorisation_jobs import training_seconds
from shredder_core.runs.planning import audit_again_seconds
from shredder_core.scenarios import registry
from shredder_core.spec.effort import Effort, harder_efforts
from shredder_core.spec.extra_attacks import check_samples
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.schedule import FULL_BATCH, FULL_MEMBERS

_MAX_GUEST_SECONDS = 600
_MAX_GUEST_VALUES = 3e7
# The settings that multiply the activation values held in memory at once, each with its greatest automatic value.
_MEMORY_SETTINGS = {"members": FULL_MEMBERS, "batch_size": FULL_BATCH}


def check_guest_limits(request: Request) -> None:
    """Raise if a run would take more time or memory than a guest's may. The defaults are never too slow."""
    scenario = registry.find_scenario(request.scenario)
    method = METHODS.find(request.method)
    cut = scenario.cut(request.cut)

    defaults = {"settings": method.settings().model_dump(), "effort": "standard", "audit_effort": "standard"}
    with_defaults = request.model_copy(update=defaults)
    seconds = run_seconds(request, scenario, first=False)
    if seconds > max(run_seconds(with_defaults, scenario, first=False), _MAX_GUEST_SECONDS):
        raise ShredderError(
            f"That run would take {describe_duration(seconds)}, and a visitor's may take "
            f"{describe_duration(_MAX_GUEST_SECONDS)}. Lower the effort or the epochs, or reset the advanced settings."
        )

    changed = {name: value for name, value in request.changed_settings.items() if name in _MEMORY_SETTINGS and value}
    values_in_memory = math.prod((_MEMORY_SETTINGS | changed).values()) * cut.size
    if changed and values_in_memory > _MAX_GUEST_VALUES:
        raise ShredderError(f"That run would take more memory than a visitor's may. Lower {' or '.join(changed)}.")

    method.settings.model_validate(request.settings).check_guest_limits(cut)


def check_guest_audit(report: Report, effort: Effort) -> None:
    """Raise if attacking a run harder would take longer than a guest's job may. A standard audit is never too slow."""
    _check_effort("audit", effort, audit_again_seconds(report, effort))


def check_guest_likelihood(report: Report, samples: Sequence[int], effort: Effort | None) -> None:
    """Like `check_guest_audit`, for likelihood maximisation. By default its effort is that of the run's audit."""
    seconds = likelihood_seconds(report, len(check_samples(report, samples)), effort)
    _check_effort("likelihood maximisation", effort or report.effort, seconds)


def check_guest_memorisation(request: MemorisationRequest) -> None:
    """Raise if a language model would take longer than a guest's job may. The defaults are never too slow."""
    (with_defaults,) = make_requests(request.corpus, [request.method], effort="standard")
    seconds = training_seconds(request)
    if seconds > max(training_seconds(with_defaults), _MAX_GUEST_SECONDS):
        raise ShredderError(
            f"That model would take {describe_duration(seconds)}, and a visitor's may take "
            f"{describe_duration(_MAX_GUEST_SECONDS)}. Lower the effort or the epochs."
        )


def _check_effort(job_name: str, effort: Effort | None, seconds: float) -> None:
    if effort in harder_efforts("standard") and seconds > _MAX_GUEST_SECONDS:
        raise ShredderError(
            f"A {effort} {job_name} would take {describe_duration(seconds)}, and a visitor's may take "
            f"{describe_duration(_MAX_GUEST_SECONDS)}. Ask the host to start it."
        )
