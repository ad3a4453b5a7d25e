"""Doing the API's jobs in the caller's process, each in its turn in the queue."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from shredder_core.errors import ShredderError
from shredder_core.runs.dispatcher import Dispatcher, connect_cluster
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.queue import Job, ProgressUpdate, Task
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.runs.worker import JobResult, OnProgress, run_job
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.scenarios.workload import Workload
from shredder_core.api.stored_runs import get_run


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

    def watch(update: ProgressUpdate) -> None:
        if progress and update.result:
            progress(Report.model_validate_json(update.result))

    run_tasks([run_task(request) for request in requests], workload, device, watch, scheduler)
    return [get_run(request.id) for request in requests]


def run_tasks(
    tasks: list[Task],
    workload: Workload | None,
    device: str,
    watch: OnProgress = lambda update: None,
    scheduler: str | None = None,
) -> list[Job]:
    told: dict[str, ProgressUpdate] = {}

    def work(task: Task, on_progress: OnProgress, threads: int) -> JobResult:
        return run_job(task, on_progress, device, threads, workload)

    def watch_elsewhere(jobs: list[Job]) -> None:
        for job in (job for job in jobs if job.status == "running"):
            if (update := ProgressUpdate(job.stage, job.progress, job.result)) != told.get(job.id):
                watch(update)
                told[job.id] = update

    with Store() as store:
        executor = InlineExecutor(store, work, watch)
        with Dispatcher(store, executor, connect_cluster(scheduler, device)) as dispatcher:
            return dispatcher.complete(tasks, watch_elsewhere if scheduler else lambda jobs: None)
