"""What the store already knows about work that is being considered."""

from collections.abc import Sequence

from shredder_core.errors import ShredderError
from shredder_core.runs.kinds import ADD, RUN
from shredder_core.runs.queue import Job
from shredder_core.runs.store import Store
from shredder_core.spec import shelf
from shredder_core.spec.estimate import queue_seconds
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario


def seconds_left(store: Store, scenario: Scenario, requests: Sequence[Request]) -> float:
    """A rough time for those of the requests that are not finished."""
    done = [r for r in store.reports() if r.status == "finished" and r.request.fingerprint == scenario.fingerprint]
    ids = {report.id for report in done}
    return queue_seconds([request for request in requests if request.id not in ids], scenario, {r.cut for r in done})


def result_of(job: Job) -> str:
    if job.status != "finished" or job.result is None:
        raise ShredderError(job.error or f"The job was {job.status}.")
    return job.result


def remove_scenario(store: Store, name: str) -> None:
    """Its runs stay in the store."""
    jobs = (job for job in store.queue.active() if job.kind in (RUN, ADD))
    if any(name in (job.asked.get("scenario"), job.asked.get("name")) for job in jobs):
        raise ShredderError(f"{name} has jobs under way. Cancel them first.")
    shelf.remove(name)
