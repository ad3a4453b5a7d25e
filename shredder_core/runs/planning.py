"""What the store already knows about work that is being considered."""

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
from shredder_core.spec.schedule import BATCH, MEMBERS

_GUEST_SECONDS, _GUEST_VALUES = 600, 3e7
# The settings that multiply the activation's size, each with its greatest automatic value.
_SIZES = {"members": MEMBERS, "batch_size": BATCH}


def seconds_left(store: Store, scenario: Scenario, requests: Sequence[Request]) -> float:
    """A rough time for those of the requests that are not finished."""
    done = [r for r in store.reports() if r.status == "finished" and r.request.fingerprint == scenario.fingerprint]
    ids = {report.id for report in done}
    return queue_seconds([request for request in requests if request.id not in ids], scenario, {r.cut for r in done})


def result_of(job: Job) -> str:
    if job.status != "finished" or job.result is None:
        raise ShredderError(job.error or f"The job was {job.status}.")
    return job.result


def check_attack_finished(job: Job) -> None:
    """Raise an error that names a plug-in attack whose job did not finish."""
    if job.status != "finished":
        raise ShredderError(f"The attack {job.asked['attack']['name']} did not finish. {job.error or ''}".strip())


def remove_scenario(store: Store, name: str) -> None:
    """Its runs stay in the store."""
    jobs = (job for job in store.queue.active() if job.kind in (RUN, ADD))
    if any(name in (job.asked.get("scenario"), job.asked.get("name")) for job in jobs):
        raise ShredderError(f"{name} has jobs under way. Cancel them first.")
    registry.remove(name)


def check_guest_limits(request: Request) -> None:
    """A guest's run must leave the machine to the others soon, and leave them its memory."""
    scenario, method = registry.find_scenario(request.scenario), METHODS.find(request.method)
    usual = request.model_copy(update={"settings": method.settings().model_dump()})
    asked, allowed = (run_seconds(one, scenario, first=False) for one in (request, usual))
    if asked > max(allowed, _GUEST_SECONDS):
        raise ShredderError(
            f"That run would take {describe_duration(asked)}, and a visitor's may take {describe_duration(_GUEST_SECONDS)}. "
            "Lower the epochs, or reset the advanced settings."
        )
    sizes = {name: value for name, value in request.changed_settings.items() if name in _SIZES and value}
    if sizes and math.prod((_SIZES | sizes).values()) * scenario.cut(request.cut).size > _GUEST_VALUES:
        raise ShredderError(f"That run would take more memory than a visitor's may. Lower {' or '.join(sizes)}.")
    method.settings.model_validate(request.settings).check_guest_limits(scenario.cut(request.cut))
