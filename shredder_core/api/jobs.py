"""Running the API's jobs in the caller's process. Each waits for its turn in the shared queue."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from shredder_core.api.report import Report
from shredder_core.api.stored_runs import get_run
from shredder_core.errors import ShredderError
from shredder_core.runs.dispatcher import Dispatcher, connect_cluster
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.queue import Job, ProgressUpdate, Task
from shredder_core.runs.results import check_audit_finished
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import RUN
from shredder_core.runs.worker import JobResult, OnProgress, run_job
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.scenarios.workload import Workload


# Progress in this process comes from one job at a time, so it needs no job's id.
_LOCAL_JOB = "in this process"


class ResolvedScenario(NamedTuple):
    """What an API call's `scenario`, `data` and `test_data` stand for."""

    manifest: Scenario
    workload: Workload | None
    """The network and data, if they are live objects. A named scenario is loaded by the job itself."""


def resolve_scenario(scenario: str | nn.Module, data: Dataset | None, test_data: Dataset | None) -> ResolvedScenario:
    """Look up a scenario by its name, or make one of a live network and its data."""
    if isinstance(scenario, str):
        if data is not None or test_data is not None:
            raise ShredderError("A named scenario has its own data. Give `data` only with a live network.")
        return ResolvedScenario(find_scenario(scenario), workload=None)
    from shredder_core.scenarios.live import live_workload

    workload = live_workload(scenario, data, test_data)
    return ResolvedScenario(workload.scenario, workload)


def optional_workload(network: nn.Module | None, data: Dataset | None, test_data: Dataset | None) -> Workload | None:
    """Return the workload of the live objects that were passed along with a finished run, if any were."""
    if network is None:
        return None
    return resolve_scenario(network, data, test_data).workload


def complete_runs(
    requests: list[Request],
    workload: Workload | None,
    device: str,
    progress: Callable[[Report], None] | None,
    scheduler: str | None = None,
) -> list[Report]:
    """Do the runs that the store lacks, here or on a Dask cluster, and return a report for every request."""
    if scheduler is not None:
        _check_can_leave_process(requests, workload)
    last_updates: dict[str, ProgressUpdate] = {}

    def on_progress(job_id: str, update: ProgressUpdate) -> None:
        if progress and update.result and update != last_updates.get(job_id):
            last_updates[job_id] = update
            progress(Report.model_validate_json(update.result))

    def watch_cluster(jobs: list[Job]) -> None:
        for job in jobs:
            if job.status == "running" and job.kind == RUN:
                on_progress(job.id, ProgressUpdate(job.stage, job.progress, job.result))

    with _dispatcher(workload, device, partial(on_progress, _LOCAL_JOB), scheduler) as dispatcher:
        dispatcher.complete_runs(requests, watch_cluster if scheduler else lambda jobs: None)
    return [get_run(request.id) for request in requests]


def complete_audit(
    task: Task, workload: Workload | None, device: str, progress: Callable[[Report], None] | None
) -> None:
    """Audit a finished run again in this process. Raise an error unless that finishes."""

    def on_progress(update: ProgressUpdate) -> None:
        if progress and update.result:
            progress(Report.model_validate_json(update.result))

    with _dispatcher(workload, device, on_progress) as dispatcher:
        (job,) = dispatcher.complete([task])
    check_audit_finished(job)


def run_tasks(tasks: list[Task], workload: Workload | None, device: str) -> list[Job]:
    """Complete tasks in this process, and return their jobs."""
    with _dispatcher(workload, device) as dispatcher:
        return dispatcher.complete(tasks)


def _check_can_leave_process(requests: list[Request], workload: Workload | None) -> None:
    """Refuse runs that need Python objects which a cluster's workers do not have."""
    if workload is not None:
        raise ShredderError("Live objects run in this process only. Make a scenario of them to use a scheduler.")
    if any(request.uses_python_object for request in requests):
        raise ShredderError(
            "A defence that was registered from Python runs in this process only. To use a scheduler, install it "
            "as a package here and on the workers."
        )


@contextmanager
def _dispatcher(
    workload: Workload | None, device: str, watch: OnProgress = lambda update: None, scheduler: str | None = None
) -> Iterator[Dispatcher]:
    """Open a dispatcher that runs jobs in this process, or on the cluster if there is a `scheduler`."""

    def work(task: Task, on_progress: OnProgress, threads: int) -> JobResult:
        return run_job(task, on_progress, device, threads, workload)

    with Store() as store:
        executor = InlineExecutor(store, work, watch)
        with Dispatcher(store, executor, connect_cluster(scheduler, device)) as dispatcher:
            yield dispatcher
