"""Progress bars that follow jobs, with the time that is left and the figures that have come in."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import streamlit as st
from pydantic import ValidationError

from shredder_core.analysis.status import is_unbalanced
from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend
from shredder_core.dashboard.polling import live
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.queue import Job
from shredder_core.runs.results import seconds_left_in
from shredder_core.runs.tasks import AUDIT, RUN
from shredder_core.spec.report import Leak, Report
from shredder_core.spec.scenario import Scenario
from shredder_core.views.wording import escape_markdown, job_state


def progress(job_id: str, prefix: str = "", *, with_figures: bool = False) -> None:
    """Show a bar that follows a job's progress, labelled with `prefix`, the job's stage and the time that is left.

    `with_figures` adds a line with what the job's attackers have reached so far.
    """

    def draw() -> None:
        job = backend.store().queue.find(job_id)
        if job is None:
            return
        report = _report_of(job)
        label = prefix + job_state(job.stage, job.position)
        if (seconds := seconds_left_in(job)) is not None:
            label += f" ({describe_duration(seconds)} left)"
        st.progress(min(1.0, job.progress), escape_markdown(label))
        if with_figures and report and report.leaks:
            st.caption(f":orange-badge[provisional] {escape_markdown(_describe_leaks(report))}")

    live(draw)


def _describe_leaks(report: Report) -> str:
    leaks = report.leaks
    private = report.private
    if private.best is not None and is_unbalanced(private):
        balanced = (private.balanced or 0, private.balanced_clean or 0, private.balanced_floor or 0)
        leaks[0] = Leak("Best attacker's balanced accuracy", *balanced)
    return " ".join(
        f"{leak.name}: {leak.defended:.2f} (undefended {leak.clean:.2f}, floor {leak.floor:.2f})." for leak in leaks
    )


def group_progress(active: Sequence[Report], scenario: Scenario, describe: Callable[[Report], str]) -> None:
    """Show the progress of the run that will end first, and how long those that are still waiting will take."""
    current = next_to_finish(active)
    with st.container(gap="xsmall"):
        progress(current.id, f"{describe(current)}: ", with_figures=True)
        if waiting := [run.request for run in active if run.status == "queued" and run is not current]:
            duration = describe_duration(seconds_left(backend.store(), scenario, waiting))
            subject = "run is waiting, and takes" if len(waiting) == 1 else "runs are waiting, and take"
            st.caption(f"{len(waiting)} more {subject} {duration}.")


def next_to_finish(active: Sequence[Report]) -> Report:
    """Return the run whose progress stands for a group's: the oldest running one, or else the first in the queue."""
    return min(active, key=lambda run: (run.queue_position or 0, run.created or ""))


def report_so_far(job_id: str) -> Report | None:
    """Return the latest report that a run's job, or a harder audit's, has published."""
    job = backend.store().queue.find(job_id)
    return _report_of(job) if job else None


def _report_of(job: Job) -> Report | None:
    return _parse_report(job.result) if job.kind in (RUN, AUDIT) and job.result else None


@lru_cache(maxsize=16)
def _parse_report(text: str) -> Report | None:
    """This is cached, because a whole class may be watching the same job."""
    try:
        return Report.model_validate_json(text)
    except ValidationError:
        return None
