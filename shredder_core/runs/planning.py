"""Estimates and checks that consult the store before work is submitted."""

from collections.abc import Sequence

from shredder_core.analysis.time_estimate import queue_seconds
from shredder_core.errors import ShredderError
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import ADD, RUN
from shredder_core.scenarios import registry
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario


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
        if job.kind in (RUN, ADD) and name in (job.arguments.get("scenario"), job.arguments.get("name")):
            raise ShredderError(f"{name} has jobs under way. Cancel them first.")
    registry.remove(name)
