"""Ten minutes on what an activation leaks, and what helps."""

from functools import partial

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, lesson_runs, run_panels
from shredder_core.dashboard.frame import action, redraw_when, stop_button
from shredder_core.dashboard.lesson_steps import STEPS
from shredder_core.dashboard.url import UrlReader, one_of
from shredder_core.runs.planning import seconds_left
from shredder_core.spec.report import Report
from shredder_core.views import markup
from shredder_core.views.wording import escape_markdown

store = backend.store()
REQUESTS = lesson_runs.requests()


def go_to(number: int) -> None:
    st.query_params.from_dict({"step": str(number)})


def known() -> dict[str, Report]:
    wanted = {request.id for request in REQUESTS}
    return {run.id: run for run in store.reports() if run.id in wanted}


def preparation() -> None:
    done = sum(run.status == "finished" for run in runs.values())
    if done == len(REQUESTS):
        st.caption(f"All {done} runs are ready.")
    elif active:
        st.progress(done / len(REQUESTS), f"{done} of {len(REQUESTS)} runs are ready")
        stop_button(active, "Stop", width="stretch")
    else:
        st.button(
            "Prepare the lesson", type="primary", width="stretch", on_click=action(backend.submit), args=[REQUESTS]
        )
        st.caption(
            f"Makes its {len(REQUESTS) - done} runs, in {describe_duration(seconds_left(store, lesson_runs.SCENARIO, REQUESTS))}. "
            "They are kept, so this can be done ahead of a class."
        )


def picture() -> None:
    needed = [runs.get(request.id) for request in step.needs]
    ready = [run for run in needed if run and run.status == "finished"]
    if len(ready) == len(needed):
        st.html(markup.banner(step.show(ready)))
    elif waiting := [run for run in needed if run and run.active]:
        run_panels.progress(min(waiting, key=lambda run: run.queue_position or 0).id, "Preparing this step. ")
    else:
        for error in {run.error for run in needed if run and run.error}:
            st.warning(escape_markdown(error))
        st.html(
            markup.banner("The picture here comes from real runs. Press Prepare the lesson to make them.", quiet=True)
        )


read = UrlReader(st.query_params.to_dict())
number = int(read("step", partial(one_of, [str(number) for number in range(1, len(STEPS) + 1)]), "1"))
step, runs = STEPS[number - 1], known()
active = [run for run in runs.values() if run.active]
for complaint in read.complaints:
    st.warning(escape_markdown(complaint), icon=":material/link_off:")
with st.sidebar:
    st.session_state["step"] = number
    st.radio(
        "Steps",
        range(1, len(STEPS) + 1),
        format_func=lambda number: escape_markdown(f"{number}. {STEPS[number - 1].title}"),
        key="step",
        on_change=lambda: go_to(st.session_state["step"]),
    )
    preparation()

with st.container(key="lesson"):
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(f"{number}. {step.title}", anchor=False)
        st.button("Back", icon=":material/arrow_back:", disabled=number == 1, on_click=go_to, args=[number - 1])
        if number < len(STEPS):
            st.button("Next", icon=":material/arrow_forward:", type="primary", on_click=go_to, args=[number + 1])
        elif st.button("Try your own digit", icon=":material/send:", type="primary"):
            st.switch_page("pages/try_it.py", query_params={"scenario": lesson_runs.SCENARIO.name})
    with st.container(key="reading"):
        st.markdown(step.text)
    picture()
st.caption(escape_markdown(f"Data: {lesson_runs.SCENARIO.credit}."))
if active:
    redraw_when(lambda: {run.id: run.status for run in known().values()}, {run.id: run.status for run in runs.values()})
