"""Estimates and checks that consult the store before work is submitted."""

from collections.abc import Sequence

from shredder_core.analysis.time_estimate import audit_seconds, queue_seconds
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.repair import audit_repairs
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import ADD, audit_task
from shredder_core.scenarios import registry
from shredder_core.spec.effort import Effort, harder_efforts
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario


def seconds_left(store: Store, scenario: Scenario, requests: Sequence[Request]) -> float:
    """Estimate the time that the requests will take, leaving out those that are finished already."""
    finished = store.finished_runs(scenario.name, scenario.fingerprint)
    finished_ids = {run.id for run in finished}
    remaining = [request for request in requests if request.id not in finished_ids]
    # The undefended audit is cached for each effort, so a cut is ready only for the efforts that it has had.
    audited = {(run.cut, run.audit_effort) for run in finished}
    unready_cuts = {request.cut for request in remaining if (request.cut, request.audit_effort) not in audited}
    return queue_seconds(remaining, scenario, {run.cut for run in finished} - unready_cuts)


def audit_again_seconds(report: Report, effort: Effort) -> float:
    """Estimate a finished run's audit at another effort, as if the cache held nothing for that effort."""
    try:
        return audit_seconds(report.request, registry.find_scenario(report.scenario), effort, first=True)
    except ShredderError:  # The scenario is made of live objects, or it or the defence is gone.
        return report.seconds.audit or 0


def harder_audit(store: Store, report: Report, effort: Effort) -> Task | None:
    """Return the task that raises a finished run's audit to `effort`.

    If it has that effort or a higher one, return the task that repairs that audit, or None if it is intact.
    """
    if effort not in harder_efforts(report.effort):
        return next(iter(audit_repairs(store, report.id)), None)
    return audit_task(report, effort)


def remove_scenario(store: Store, name: str) -> None:
    """Remove an added scenario, unless a job is using it or making it. Its runs stay in the store."""
    for job in store.queue.active():
        if name == _scenario_used_by(store, job):
            raise ShredderError(f"{name} has jobs under way. Cancel them first.")
    registry.remove(name)


def _scenario_used_by(store: Store, job: Job) -> str | None:
    """Name the scenario that a job makes, runs on, or attacks a run of."""
    if run_id := job.arguments.get("run"):
        report = store.find(run_id)
        return report.scenario if report else None
    return job.arguments.get("name" if job.kind == ADD else "scenario")
