"""Explore's panels for the attacks that are jobs of their own: plug-in attacks, and the two made on request."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration, likelihood_seconds, repeats_seconds
from shredder_core.dashboard import backend
from shredder_core.dashboard.job_progress import progress
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.widgets import catch_errors, plot, stop_button
from shredder_core.errors import ShredderError, page_wording
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.tasks import attack_tasks, likelihood_task, repeats_task
from shredder_core.spec.effort import EFFORTS
from shredder_core.spec.extra_attacks import DEFAULT_SAMPLES, Likelihood, Repeats, likelihood_steps
from shredder_core.spec.report import AttackResult, Report
from shredder_core.views import compare_charts, markup
from shredder_core.views.facts import describe_attack
from shredder_core.views.sample_grids import attack_examples, likelihood_grid
from shredder_core.views.wording import escape_markdown


def plugin_attacks(report: Report, *, can_start: bool) -> None:
    """Draw a panel for each plug-in attack that the run has faced and, if `can_start`, each that it could face."""
    results = {attack.name: attack for attack in report.attacks}
    tasks = {task.payload["attack"]["name"]: task for task in attack_tasks(report)} if can_start else {}
    for name in sorted(results.keys() | tasks.keys()):
        attack = results.get(name) or AttackResult.model_validate(tasks[name].payload["attack"])
        with st.container(border=True):
            _plugin_attack(report, attack, tasks.get(name))


def extra_attacks(report: Report) -> None:
    """Draw the panels of the two built-in attacks that are made on request."""
    left, right = st.columns(2, border=True)
    with left:
        _repeated_queries(report)
    with right:
        _likelihood_maximisation(report)


def _plugin_attack(report: Report, attack: AttackResult, task: Task | None) -> None:
    """Show one plug-in attack. `task` makes it with the installed plug-in, and is None if that cannot be done."""
    st.subheader(escape_markdown(f"Plug-in attack: {attack.title}"), anchor=False)
    if task:
        is_outdated = attack.job != task.id
        _job_controls(task, "Attack again with the installed version" if is_outdated else "Make this attack")
    elif attack.active:
        progress(attack.job)
    elif attack.status != "finished":
        st.warning(escape_markdown(f"This attack {describe_attack(attack)}"))
    if attack.status == "finished":
        _plugin_attack_result(report, attack)
    st.caption(escape_markdown(f"{attack.summary} From {attack.origin.source}." if attack.origin else attack.summary))


def _plugin_attack_result(report: Report, attack: AttackResult) -> None:
    st.html(markup.fact_table({"": {f"On the {attack.target}": describe_attack(attack)}}))
    try:
        samples = backend.store().artefacts(report.id, "sample")
        guesses = backend.store().artefacts(attack.job, "sample")
    except ShredderError as error:
        st.warning(escape_markdown(error.for_page))
    else:
        st.html(attack_examples(report, samples, guesses, attack.target))


def _repeated_queries(report: Report) -> None:
    st.subheader("If one input is sent again and again", anchor=False)
    label = f"Average repeated queries ({describe_duration(repeats_seconds(report))})"
    job = _job_controls(repeats_task(report), label)
    if job and job.result:
        plot(compare_charts.repeats(Repeats.model_validate_json(job.result), report), "repeats")
    st.caption(
        "Fresh noise averages away, so the leak climbs towards the dotted, undefended lines. Attackers are "
        "trained anew for each point."
    )


def _likelihood_maximisation(report: Report) -> None:
    st.subheader("An attacker with no data", anchor=False)
    if report.labels.kind != "picture":
        st.caption("Likelihood maximisation fits an image prior, so it needs pictures.")
        return
    captions = report.labels.samples
    samples = st.pills(
        "Samples",
        range(len(captions)),
        selection_mode="multi",
        default=list(DEFAULT_SAMPLES),
        format_func=str,
        help="The columns of the grid above, counted from 0.",
    )
    steps = ", ".join(f"{likelihood_steps(report, effort):,} at {effort}" for effort in EFFORTS)
    effort = st.segmented_control(
        "Its effort",
        EFFORTS,
        default=report.effort,
        required=report.effort is not None,
        format_func=str.capitalize,
        help=f"How many steps the fitting takes: {steps}.",
    )
    seconds = likelihood_seconds(report, len(samples or DEFAULT_SAMPLES), effort)
    job = _job_controls(
        likelihood_task(report, samples, effort),
        f"Maximise the likelihood ({describe_duration(seconds)})",
        partial(backend.submit_likelihood, report, samples, effort),
    )
    if job and job.result:
        st.html(likelihood_grid(Likelihood.model_validate_json(job.result), captions))
    st.caption(
        "An untrained image prior is fitted until the edge would send what was seen. It never sees a true picture."
    )


def _job_controls(task: Task, start_label: str, start: Callable[[], None] | None = None) -> Job | None:
    """Show a task's progress, or a button that starts it unless it has finished. Returns its job, if it has one.

    `start` queues the task, if there is more to that than submitting it.
    """
    queue = backend.store().queue
    job = queue.find(task.id)
    if job and job.active:
        with st.container(horizontal=True, vertical_alignment="center"):
            progress(job.id)
            stop_button([job], "Stop", key=f"stop {task.id}")
        redraw_when(lambda: _milestone(queue.find(task.id)), _milestone(job))
    elif job is None or job.status != "finished":
        if job and job.error:
            st.warning(escape_markdown(page_wording(job.error)))
        start = start or partial(backend.submit_tasks, [task])
        st.button(start_label, key=f"start {task.id}", on_click=catch_errors(start))
    return job


def _milestone(job: Job | None) -> object:
    """Return a value that changes when a job ends or reports a partial result."""
    return (job.active, job.result) if job else None
