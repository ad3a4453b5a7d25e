"""Doing jobs in the pool while a progress bar on standard error follows them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from shredder_core.analysis.time_estimate import LONG, describe_duration
from shredder_core.runs.dispatcher import Dispatcher, connect_cluster
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.views.wording import job_state


def announce(seconds: float) -> None:
    if seconds > LONG:
        print(f"This will take {describe_duration(seconds)}.", file=sys.stderr)


def wait_for(store: Store, tasks: Sequence[Task], device: str = "auto", scheduler: str | None = None) -> list[Job]:
    """Complete the tasks in the pool, and return their jobs."""
    with (
        Dispatcher(store, LocalPool(device), connect_cluster(scheduler, device)) as dispatcher,
        _progress_bar() as watch,
    ):
        return dispatcher.complete(tasks, watch)


def wait_for_runs(store: Store, requests: Sequence[Request], device: str, scheduler: str | None) -> list[Report]:
    """Complete the runs and their plug-in attacks in the pool, and return the reports."""
    with (
        Dispatcher(store, LocalPool(device), connect_cluster(scheduler, device)) as dispatcher,
        _progress_bar() as watch,
    ):
        return dispatcher.complete_runs(requests, watch)


@contextmanager
def _progress_bar() -> Iterator[Callable[[list[Job]], None]]:
    """Yield a function that shows the state of some jobs: as a bar on a terminal, and otherwise as lines."""
    errors = Console(stderr=True)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    progress = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    bar, said = progress.add_task(""), ""

    def watch(jobs: list[Job]) -> None:
        nonlocal said
        active = [job for job in jobs if job.active]
        if not active:
            return
        current = next((job for job in active if job.status == "running"), active[0])
        count = f"[{len(jobs) - len(active)} of {len(jobs)} done] " if len(jobs) > 1 else ""
        text = count + job_state(current.stage, current.position)
        progress.update(
            bar, description=text, total=len(jobs), completed=len(jobs) - sum(1 - job.progress for job in active)
        )
        if text != said and not errors.is_terminal:
            print(text, file=sys.stderr, flush=True)
        said = text

    with progress:
        yield watch
