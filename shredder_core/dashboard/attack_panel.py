"""Explore's panels for what only some defences have, and for the attacks that are made on request."""

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration, likelihood_seconds, repeats_seconds
from shredder_core.dashboard import backend, run_panels
from shredder_core.dashboard.frame import action, plot, redraw_when, stop_button
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Task
from shredder_core.runs.tasks import attack_tasks, likelihood_task, repeats_task
from shredder_core.spec.extra_attacks import DEFAULT_SAMPLES, Likelihood, Repeats
from shredder_core.spec.report import AttackResult, Report
from shredder_core.views import compare_charts, markup
from shredder_core.views.wording import describe_attack, escape_markdown


def _result(task: Task, label: str, seconds: float | None = None) -> str | None:
    """The job's result so far, under its button or its progress."""
    queue = backend.store().queue
    job = queue.find(task.id)
    if job and job.active:
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container():
                run_panels.progress(job.id)
            stop_button([job], "Stop", key=f"stop {task.id}")
        redraw_when(lambda: (now := queue.find(task.id)) and (now.active, now.result), (True, job.result), key=task.id)
    elif job is None or job.status != "finished":
        if job and job.error:
            st.warning(escape_markdown(job.error))
        estimate = "" if seconds is None else f" ({describe_duration(seconds)})"
        st.button(label + estimate, key=f"start {task.id}", on_click=action(backend.submit_tasks), args=[[task]])
    return job.result if job else None


def plugin_attacks(report: Report, *, can_start: bool) -> None:
    """A panel for each plug-in attack that the run has faced, or could face if `can_start`."""
    stored = {attack.name: attack for attack in report.attacks}
    offered = {task.payload["attack"]["name"]: task for task in attack_tasks(report)} if can_start else {}
    for name in sorted(stored.keys() | offered.keys()):
        attack = stored.get(name) or AttackResult.model_validate(offered[name].payload["attack"])
        with st.container(border=True):
            st.subheader(escape_markdown(f"Plug-in attack: {attack.title}"), anchor=False)
            if name in offered:
                outdated = attack.job != offered[name].id
                _result(offered[name], "Attack again with the installed version" if outdated else "Make this attack")
            elif attack.status != "finished":
                st.write(escape_markdown(f"This attack is {attack.status}."))
            if attack.status == "finished":
                _show_attack(report, attack)
            source = f" From {attack.origin.source}." if attack.origin else ""
            st.caption(escape_markdown(attack.summary + source))


def _show_attack(report: Report, attack: AttackResult) -> None:
    st.html(markup.fact_table({"": {f"On the {attack.target}": describe_attack(attack)}}))
    try:
        samples, guesses = (backend.store().artefacts(job, "sample") for job in (report.id, attack.job))
    except ShredderError as error:
        st.warning(escape_markdown(str(error)))
    else:
        st.html(markup.attack_examples(report, samples, guesses))


def attacks(report: Report) -> None:
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("If one input is sent again and again", anchor=False)
        if found := _result(repeats_task(report), "Average repeated queries", repeats_seconds(report)):
            plot(compare_charts.repeats(Repeats.model_validate_json(found), report), "repeats")
        st.caption(
            "Fresh noise averages away, so the leak climbs towards the dotted, undefended lines. Attackers are "
            "trained anew for each point."
        )
    with right:
        st.subheader("An attacker with no data", anchor=False)
        if report.labels.kind != "picture":
            st.caption("Likelihood maximisation fits an image prior, so it needs pictures.")
            return
        captions = report.labels.samples
        chosen = st.pills(
            "Samples",
            range(len(captions)),
            selection_mode="multi",
            default=list(DEFAULT_SAMPLES),
            format_func=str,
            help="The columns of the grid above, counted from 0.",
        )
        if found := _result(
            likelihood_task(report, chosen),
            "Maximise the likelihood",
            likelihood_seconds(report, len(chosen) or len(DEFAULT_SAMPLES)),
        ):
            st.html(markup.likelihood_grid(Likelihood.model_validate_json(found), captions))
        st.caption(
            "An untrained image prior is fitted until the edge would send what was seen. It never sees a true picture."
        )
