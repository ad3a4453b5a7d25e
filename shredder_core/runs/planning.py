"""Estimates and checks that consult the store before work is submitted."""

import math
from collections.abc import Sequence

from shredder_core.analysis.time_estimate import describe_duration, queue_seconds, run_seconds
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import ADD, RUN
from shredder_core.scenarios import registry
from shredder_core.spec.methods import METHODS
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.schedule import FULL_BATCH, FULL_MEMBERS

_MAX_GUEST_SECONDS = 600
_MAX_GUEST_VALUES = 3e7
# The settings that multiply the activation values held in memory at once, each with its greatest automatic value.
_MEMORY_SETTINGS = {"members": FULL_MEMBERS, "batch_size": FULL_BATCH}


def seconds_left(store: Store, scenario: Scenario, requests: Sequence[Request]) -> float:
    """Estimate the time that the requests will take, leaving out those that are finished already."""
    finished = [
        report
        for report in store.reports()
        if report.status == "finished" and report.request.fingerprint == scenario.fingerprint
    ]
    finished_ids = {report.id for report in finished}
    remaining = [request for request in requests if request.id not in finished_ids]
    cached_cuts = {report.cut for report in finished}
    return queue_seconds(remaining, scenario, cached_cuts)


def remove_scenario(store: Store, name: str) -> None:
    """Remove an added scenario, unless a job is using it or making it. Its runs stay in the store."""
    for job in store.queue.active():
        if job.kind in (RUN, ADD) and name in (job.asked.get("scenario"), job.asked.get("name")):
            raise ShredderError(f"{name} has jobs under way. Cancel them first.")
    registry.remove(name)


def result_of(job: Job) -> str:
    """Return a finished job's result, as JSON. Raise its error if it did not finish."""
    if job.status != "finished" or job.result is None:
        raise ShredderError(job.error or f"The job was {job.status}.")
    return job.result


def check_attack_finished(job: Job) -> None:
    """Raise an error that names a plug-in attack whose job did not finish."""
    if job.status != "finished":
        raise ShredderError(f"The attack {job.asked['attack']['name']} did not finish. {job.error or ''}".strip())


def check_guest_limits(request: Request) -> None:
    """Raise if a run would take more time or memory than a guest's may. Default settings are never too slow."""
    scenario = registry.find_scenario(request.scenario)
    method = METHODS.find(request.method)
    cut = scenario.cut(request.cut)

    with_defaults = request.model_copy(update={"settings": method.settings().model_dump()})
    seconds = run_seconds(request, scenario, first=False)
    if seconds > max(run_seconds(with_defaults, scenario, first=False), _MAX_GUEST_SECONDS):
        raise ShredderError(
            f"That run would take {describe_duration(seconds)}, and a visitor's may take "
            f"{describe_duration(_MAX_GUEST_SECONDS)}. Lower the epochs, or reset the advanced settings."
        )

    changed = {name: value for name, value in request.changed_settings.items() if name in _MEMORY_SETTINGS and value}
    values_in_memory = math.prod((_MEMORY_SETTINGS | changed).values()) * cut.size
    if changed and values_in_memory > _MAX_GUEST_VALUES:
        raise ShredderError(f"That run would take more memory than a visitor's may. Lower {' or '.join(changed)}.")

    method.settings.model_validate(request.settings).check_guest_limits(cut)
