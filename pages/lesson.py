"""A quarter of an hour on what an activation leaks, and what helps."""

from collections.abc import Mapping

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, job_progress, lesson_runs, visit
from shredder_core.dashboard.lesson_steps import STEPS, Step
from shredder_core.dashboard.polling import redraw_when, statuses
from shredder_core.dashboard.recorded import recorded_note
from shredder_core.dashboard.url import UrlReader
from shredder_core.dashboard.widgets import banner, bind, catch_errors, run_banner, stop_button, url_warnings
from shredder_core.errors import counted
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.views.wording import escape_markdown

STEP_NUMBERS = range(1, len(STEPS) + 1)


def main() -> None:
    store = backend.store()
    url = UrlReader(visit.written() or st.query_params.to_dict())
    number = url.option("step", STEP_NUMBERS, 1)
    url_warnings(url.warnings)
    step = STEPS[number - 1]
    runs = lesson_runs.load(store)
    with st.sidebar:
        st.radio("Steps", STEP_NUMBERS, format_func=step_heading, **bind("step", number, go_to_step))
        preparation(runs)

    # The style sheet finds these two containers by their keys.
    with st.container(key="lesson"):
        heading_and_buttons(number)
        with st.container(key="reading"):
            st.markdown(step.text)
        picture(step, runs)
    st.caption(escape_markdown(f"Data: {step.credit or find_scenario(step.requests[0].scenario).credit}."))

    if any(run.active for run in runs.values()):
        redraw_when(lambda: statuses(lesson_runs.load(store).values()), statuses(runs.values()))


def go_to_step(number: int) -> None:
    visit.write({"step": str(number)})


def step_heading(number: int) -> str:
    return escape_markdown(f"{number}. {STEPS[number - 1].title}")


def preparation(runs: Mapping[str, Report]) -> None:
    """Say how many of the lesson's runs are ready, with a button that starts or stops the rest."""
    requests = lesson_runs.requests()
    ready_count = sum(run.status == "finished" for run in runs.values())
    active = [run for run in runs.values() if run.active]
    if ready_count == len(requests):
        st.caption(f"This machine computed {counted(ready_count, 'run')}.")
    elif active:
        st.progress(ready_count / len(requests), f"Ready: {ready_count} of {counted(len(requests), 'run')}")
        stop_button(active, "Stop", width="stretch")
    else:
        start = catch_errors(backend.submit_runs)
        st.button("Compute the lesson afresh", width="stretch", on_click=start, args=[requests])
        duration = describe_duration(lesson_runs.seconds_left_for(backend.store()))
        st.caption(
            f"Makes {counted(len(requests) - ready_count, 'run')} on this machine, in {duration}. Each step then shows "
            "those in place of the recorded ones."
        )


def heading_and_buttons(number: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(step_heading(number), anchor=False)
        st.button("Back", icon=":material/arrow_back:", disabled=number == 1, on_click=go_to_step, args=[number - 1])
        if number < len(STEPS):
            st.button("Next", icon=":material/arrow_forward:", type="primary", on_click=go_to_step, args=[number + 1])
        elif st.button("Try your own digit", icon=":material/send:", type="primary"):
            st.switch_page("pages/try_it.py", query_params={"scenario": lesson_runs.SCENARIO.name})


def picture(step: Step, runs: Mapping[str, Report]) -> None:
    """Draw the step's control, picture and finding or, until its runs have finished, their progress."""
    step_runs = [runs[request.id] for request in step.requests if request.id in runs]
    active = [run for run in step_runs if run.active]
    if (finished := lesson_runs.finished_runs(step.requests, runs)) is not None:
        finding = step.show(finished)
        if finding.run:
            run_banner(finding.text, finding.run)
        else:
            banner(finding.text)
        recorded_note(finished, "")
    elif active:
        job_progress.progress(job_progress.next_to_finish(active).id, "Preparing this step. ")
    else:
        for error in {run.error for run in step_runs if run.error}:
            st.warning(escape_markdown(error))
        banner(
            "The picture here comes from real runs. The gallery lacks them, so compute the lesson afresh.", quiet=True
        )


main()
