"""Running a command's jobs to their end, with a progress bar on standard error."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from shredder_core.analysis.time_estimate import LONG_WAIT_SECONDS, describe_duration
from shredder_core.errors import ShredderError
from shredder_core.runs.dispatcher import Dispatcher, OnJobs, connect_cluster
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.results import seconds_left_in
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.system.terminal import escape_controls
from shredder_core.views.wording import job_state


def warn_if_long(seconds: float) -> None:
    """Say how long the work will take, unless it is short."""
    if seconds > LONG_WAIT_SECONDS:
        print(f"This will take {describe_duration(seconds)}.", file=sys.stderr)


def wait_for(store: Store, tasks: Sequence[Task], device: str = "auto", scheduler: str | None = None) -> list[Job]:
    """Complete the tasks in the pool, and return their jobs."""
    with _dispatcher(store, device, scheduler) as dispatcher, _progress_bar() as show_progress:
        return dispatcher.complete(tasks, show_progress)


def wait_for_runs(
    scenario: Scenario, requests: Sequence[Request], device: str, scheduler: str | None = None
) -> list[Report]:
    """Complete the runs and their plug-in attacks, in the pool or on a cluster, and return the reports."""
    with Store() as store:
        if scheduler is None:  # The estimate is for this machine.
            warn_if_long(seconds_left(store, scenario, requests))
        with _dispatcher(store, device, scheduler) as dispatcher, _progress_bar() as show_progress:
            return dispatcher.complete_runs(requests, show_progress)


def check_all_finished(reports: Sequence[Report]) -> None:
    """Raise an error that gives the status and the reason of each run that did not finish."""
    problems = [
        f"Run {report.id}: {report.status}. {report.error or ''}".strip()
        for report in reports
        if report.status != "finished"
    ]
    if problems:
        raise ShredderError("\n".join(problems))


def _dispatcher(store: Store, device: str, scheduler: str | None) -> Dispatcher:
    return Dispatcher(store, LocalPool(device), connect_cluster(scheduler, device))


@contextmanager
def _progress_bar() -> Iterator[OnJobs]:
    """Yield a function that shows the state of some jobs: as a bar on a terminal, and otherwise as lines."""
    stderr = Console(stderr=True)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    # Rich would otherwise take over the standard streams, and what is printed meanwhile would not be escaped.
    progress = Progress(
        *columns,
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar = progress.add_task("")
    previous_text = ""

    def show_progress(jobs: list[Job]) -> None:
        nonlocal previous_text
        active = [job for job in jobs if job.active]
        if not active:
            return
        ended = len(jobs) - len(active)
        current = next((job for job in active if job.status == "running"), active[0])
        text = escape_controls(job_state(current.stage, current.position))
        if len(jobs) > 1:
            text = f"[{ended} of {len(jobs)} done] {text}"
        timed_text = text + _time_left(current, several_jobs=len(jobs) > 1)
        completed = ended + sum(job.progress for job in active)
        progress.update(bar, description=timed_text, total=len(jobs), completed=completed)
        # A log gets a line for each stage, and none for a change in the estimate alone.
        if text != previous_text and not stderr.is_terminal:
            print(timed_text, file=sys.stderr, flush=True)
        previous_text = text

    with progress:
        yield show_progress


def _time_left(job: Job, *, several_jobs: bool) -> str:
    """Return the words that follow a job's stage if it estimates the time left."""
    seconds = seconds_left_in(job)
    if seconds is None:
        return ""
    return f" ({describe_duration(seconds)} left{' in this run' if several_jobs else ''})"
