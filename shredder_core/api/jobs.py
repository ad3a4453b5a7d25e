"""Doing the API's jobs in the caller's process, each in its turn in the queue."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from shredder_core.api.stored_runs import get_run
from shredder_core.errors import ShredderError
from shredder_core.runs.dispatcher import Dispatcher, connect_cluster
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.queue import Job, ProgressUpdate, Task
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import RUN
from shredder_core.runs.worker import JobResult, OnProgress, run_job
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.scenarios.workload import Workload


def resolve_scenario(
    scenario: str | nn.Module, data: Dataset | None, test_data: Dataset | None
) -> tuple[Scenario, Workload | None]:
    if isinstance(scenario, str):
        if data is not None or test_data is not None:
            raise ShredderError("A named scenario has its own data. Give `data` only with a live network.")
        return find_scenario(scenario), None
    from shredder_core.scenarios.live import live_workload

    workload = live_workload(scenario, data, test_data)
    return workload.scenario, workload


def complete_runs(
    requests: list[Request],
    workload: Workload | None,
    device: str,
    progress: Callable[[Report], None] | None,
    scheduler: str | None = None,
) -> list[Report]:
    if scheduler is not None and workload is not None:
        raise ShredderError("Live objects run in this process only. Make a scenario of them to use a scheduler.")

    if scheduler is not None and any(request.origin and request.origin.package is None for request in requests):
        raise ShredderError(
            "A defence that was registered from Python runs in this process only. To use a scheduler, install it "
            "as a package here and on the workers."
        )
    reported: dict[str, ProgressUpdate] = {}

    def on_progress(task_id: str, update: ProgressUpdate) -> None:
        if progress and update.result and update != reported.get(task_id):
            reported[task_id] = update
            progress(Report.model_validate_json(update.result))

    def watch_cluster(jobs: list[Job]) -> None:
        for job in jobs:
            if job.status == "running" and job.kind == RUN:
                on_progress(job.id, ProgressUpdate(job.stage, job.progress, job.result))

    with _dispatcher(workload, device, partial(on_progress, "in this process"), scheduler) as dispatcher:
        dispatcher.complete_runs(requests, watch_cluster if scheduler else lambda jobs: None)
    return [get_run(request.id) for request in requests]


def run_tasks(tasks: list[Task], workload: Workload | None, device: str) -> list[Job]:
    """Complete tasks in this process, and return their jobs."""
    with _dispatcher(workload, device) as dispatcher:
        return dispatcher.complete(tasks)


@contextmanager
def _dispatcher(
    workload: Workload | None, device: str, watch: OnProgress = lambda update: None, scheduler: str | None = None
) -> Iterator[Dispatcher]:
    def work(task: Task, on_progress: OnProgress, threads: int) -> JobResult:
        return run_job(task, on_progress, device, threads, workload)

    with Store() as store:
        executor = InlineExecutor(store, work, watch)
        with Dispatcher(store, executor, connect_cluster(scheduler, device)) as dispatcher:
            yield dispatcher
